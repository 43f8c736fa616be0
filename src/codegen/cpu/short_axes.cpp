#include "codegen/cpu/short_axes.h"

#include "codegen/body/reductions.h"
#include "codegen/cpu/zip.h"
#include "support/text.h"

namespace pirc::cpu {

std::optional<DimExpr> strideAlong(const ScalarBody& body, DimExpr offset, DimExpr index) {
  const std::optional<LinearForm> linear = linearIn(offset, index);
  if (!linear || contains(body.indicesBehindData(offset), index)) return std::nullopt;
  return linear->coefficient;
}

bool isShortReduction(const ScalarBody& body, const ScalarNode& reduction) {
  if (reduction.loops.size() != 1) return false;
  const ReductionLoop& loop = reduction.loops[0];
  const int64_t length = loop.end.constant().value_or(0);
  if (loop.begin != 0 || length < 2 || length > kLongestShortAxis) return false;
  int64_t cost = 0;
  for (const ScalarNode& node : body.nodes) {
    if (!contains(node.indices, loop.index)) continue;
    if (node.isReduction()) return false;
    cost += std::max(infoOf(node.op).cost, 1);
  }
  return cost * length <= kMostUnrolledCost;
}

bool readsShortRows(const ScalarBody& body, const ScalarNode& reduction, DimExpr across,
                    int lanes) {
  if (!isShortReduction(body, reduction)) return false;
  const ReductionLoop& loop = reduction.loops[0];
  return std::ranges::any_of(body.nodes, [&](const ScalarNode& node) {
    return node.kind == ScalarNode::Kind::Load && contains(node.indices, across) &&
           strideAlong(body, node.expr, loop.index) == 1 &&
           (*loop.end.constant() <= kMostPickedVectors || lanesInChunk(node.dtype) <= lanes);
  });
}

bool suitsHorizontal(const ScalarBody& body, const ScalarNode& reduction) {
  const ReductionLoop& inner = reduction.loops.back();
  const auto isRead = [&](const ScalarNode& node) {
    return node.kind == ScalarNode::Kind::Load && contains(node.indices, inner.index);
  };
  return readsContiguously(body, reduction) ||
         ((inner.end - inner.begin).range().max > kLongestShortAxis &&
          std::ranges::none_of(body.nodes, isRead));
}

}  // namespace pirc::cpu
