#include "codegen/cpu/map_lanes.h"

#include "codegen/body/index_symbols.h"
#include "codegen/cpu/short_axes.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

bool movesOneByOne(const ScalarBody& body, DimExpr offset, const Axis& axis) {
  return strideAlong(body, offset, axis.index) == 1;
}

// As many lanes as the widest type allows in a register, but enough to fill one with a quantised
// result, and 16 bytes with any other: narrowing then takes fewer instructions. It is 0 if some
// access goes lane by lane.
int64_t mostLanes(const ScalarBody& body, const Axis& axis, const VectorUnit& unit) {
  constexpr int64_t kNarrowestRegister = 16;
  if (!movesOneByOne(body, body.destination, axis)) return 0;
  const bool quantizes = body.nodes[body.result].op == ScalarOp::Quantize;
  const auto resultBytes = static_cast<int64_t>(sizeOf(body.nodes[body.result].dtype));
  int64_t widest = resultBytes;
  for (const ScalarNode& node : body.nodes) {
    if (!contains(node.indices, axis.index)) continue;
    if (node.kind == ScalarNode::Kind::Load && !movesOneByOne(body, node.expr, axis)) return 0;
    const DType computedAs = isHalf(node.dtype) ? DType::Float32 : node.dtype;
    widest = std::max(widest, static_cast<int64_t>(sizeOf(computedAs)));
  }
  return std::max(unit.bytes / widest, (quantizes ? unit.bytes : kNarrowestRegister) / resultBytes);
}

}  // namespace

int lanesAlong(const ScalarBody& body, const Axis& axis, const VectorUnit& unit) {
  const ScalarNode& root = body.nodes[body.result];
  const DType result = root.dtype;
  // A result that is only widened at the end, as that of argmax is, takes two registers.
  const bool widens = root.op == ScalarOp::Cast && sizeOf(result) > sizeof(float);
  int lanes = unit.lanesFor(widens ? body.nodes[root.operands[0]].dtype : result, axis.extent);
  if (!isInteger(result) || sizeOf(result) >= sizeof(float) || axis.extent == 1) return lanes;
  // Without masks, a partial vector whose length only the run knows goes element by element. So
  // where whole vectors would do, wider ones must do too.
  const int64_t most = mostLanes(body, axis, unit), factor = commonFactor(axis.extent);
  const bool staysWhole = !unit.hasMasks && !axis.extent.constant() && factor % lanes == 0;
  while (lanes < std::min(most, axis.extent.range().max) &&
         (!staysWhole || factor % (int64_t{2} * lanes) == 0)) {
    lanes *= 2;
  }
  return lanes;
}

AxisBlock blockOf(loop::Builder& builder, DimExpr extent, int64_t size, DimExpr number) {
  if (extent.range().max <= size) return {0, extent};
  const DimExpr begin = number * size;
  const int64_t factor = std::gcd(size, commonFactor(extent));
  return {begin,
          begin + builder.name(builder.index(min(extent - begin, size)), {1, size}, {factor, 0})};
}

}  // namespace pirc::cpu
