#include "codegen/cpu/kept_terms.h"

#include <map>

#include "support/text.h"

namespace pirc::cpu {
namespace {

// Pairs each node of a reduction's loop with the node that computes the same along the row.
std::map<int, int> twinsAlong(const ScalarBody& body, DimExpr loopIndex, const Axis& row) {
  std::map<int, int> twins;
  const auto twinOf = [&](int node) { return twins.contains(node) ? twins.at(node) : node; };
  for (int node = 0; node < std::ssize(body.nodes); ++node) {
    const ScalarNode& it = body.nodes[node];
    if (!contains(it.indices, loopIndex) || it.kind == ScalarNode::Kind::Reduce) continue;
    const DimExpr expr = substitute(it.expr, {{loopIndex, row.index}});
    const std::vector<int> operands = mapTo(it.operands, twinOf);
    const auto twin = std::ranges::find_if(body.nodes, [&](const ScalarNode& other) {
      return other.kind == it.kind && other.dtype == it.dtype && other.op == it.op &&
             other.buffer == it.buffer && other.expr == expr && other.operands == operands &&
             !contains(other.indices, loopIndex);
    });
    if (twin != body.nodes.end()) twins[node] = static_cast<int>(twin - body.nodes.begin());
  }
  return twins;
}

bool resultIsFreeToUse(const Scheduling& scheduling) {
  const ScalarBody& body = scheduling.body;
  const View& result = scheduling.views.back();
  const auto operands = scheduling.views.first(scheduling.views.size() - 1);
  // A half float would be rounded on its way through memory.
  return !isHalf(result.dtype) && body.serial.empty() && !body.accumulation &&
         body.indirect.empty() && std::ranges::count(operands, result.buffer, &View::buffer) == 0;
}

}  // namespace

void keepCostlyTerms(Scheduling& scheduling, const Axis& row) {
  // A store and a load are cheaper than an op of this cost.
  constexpr int kCostly = 8;
  if (!resultIsFreeToUse(scheduling)) return;
  ScalarBody& body = scheduling.body;
  for (ScalarNode& reduction : body.nodes) {
    if (reduction.loops.size() != 1 || contains(reduction.indices, row.index)) continue;
    const ReductionLoop& loop = reduction.loops[0];
    const ScalarNode& term = body.nodes[reduction.operands[0]];
    if (loop.begin != 0 || loop.end != row.extent || infoOf(term.op).cost < kCostly ||
        term.dtype != scheduling.views.back().dtype) {
      continue;
    }
    const std::map<int, int> twins = twinsAlong(body, loop.index, row);
    const auto twin = twins.find(reduction.operands[0]);
    if (twin == twins.end()) continue;
    reduction.termDestination = substitute(body.destination, {{row.index, loop.index}});
    body.nodes[twin->second] = {.kind = ScalarNode::Kind::Load,
                                .dtype = term.dtype,
                                .expr = body.destination,
                                .buffer = scheduling.resultBuffer(),
                                .indices = body.indicesIn(body.destination)};
    return;
  }
}

}  // namespace pirc::cpu
