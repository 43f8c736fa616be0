#include "codegen/cpu/prefetch.h"

#include "codegen/body/index_symbols.h"
#include "support/text.h"

namespace pirc::cpu {

PrefetchRanges advanced(loop::Builder& builder, const PrefetchRanges& ranges, DimExpr pixels) {
  return mapTo(ranges, [&](const PrefetchRange& range) { return range.after(builder, pixels); });
}

std::optional<PrefetchRange> rangeOf(Scheduling& scheduling, int buffer, DimExpr offset,
                                     const Axis& pixels, int64_t channels, const Point& from) {
  const auto isIndirect = [&](DimExpr symbol) { return scheduling.body.indirect.contains(symbol); };
  if (pixels.extent == 1 || std::ranges::any_of(offset.symbols(), isIndirect)) return std::nullopt;
  const std::optional<LinearForm> linear = linearIn(offset, pixels.index);
  if (!linear || linear->coefficient != channels) return std::nullopt;
  loop::Builder& builder = scheduling.builder;
  const DType dtype = scheduling.views[buffer].dtype;
  return PrefetchRange{
      builder.address(builder.buffer(buffer), dtype, substitute(offset, from.indices)), dtype,
      channels};
}

PrefetchRanges rangesOfBody(Scheduling& scheduling, const Axis& pixels, int64_t channels,
                            const Point& from) {
  PrefetchRanges ranges;
  const auto add = [&](int buffer, DimExpr offset) {
    if (const auto range = rangeOf(scheduling, buffer, offset, pixels, channels, from)) {
      ranges.push_back(*range);
    }
  };
  add(scheduling.resultBuffer(), scheduling.body.destination);
  for (const ScalarNode& node : scheduling.body.nodes) {
    if (node.kind == ScalarNode::Kind::Load) add(node.buffer, node.expr);
  }
  return ranges;
}

}  // namespace pirc::cpu
