#include "frontend/migration.h"

#include "ir/rewriter.h"
#include "ops/paddle/declaration.h"
#include "ops/prim.h"
#include "ops/prim/winograd.h"

namespace pirc {
namespace {

// In 0.1 every resize multiplied its sizes in float32, as those of a legacy program still do.
void keepLegacyResize(Operation& op) {
  constexpr std::string_view kWide = "scales_in_float64";
  const auto* declaration = op.find<paddle::Declaration>();
  if (declaration == nullptr || declaration->signature.find(kWide) == nullptr) return;
  const auto first = op.attributes.find("first_generation");
  if (op.location.opType.ends_with("_v2") ||
      (first != op.attributes.end() && first->second == true)) {
    op.attributes.emplace(kWide, false);
  }
}

// The three taps along an axis, from the filter's values there. Those are at the points 0, r, -r,
// perhaps s and -s, and infinity, each over Lagrange's denominator.
Tensor tapsOf(Tensor values, int64_t axis) {
  using namespace prim;
  const bool hasSix = values.dim(axis) == 6;
  const double r = hasSix ? 0.625 : 1;
  const double s = 1.5;
  const auto at = [&](DimExpr point) { return slice(values, axis, point, 1); };
  return concat({at(0) * (-r * r * (hasSix ? -s * s : 1)),
                 (at(1) - at(2)) * (r * (hasSix ? r * r - s * s : 1)), at(values.dim(axis) - 1)},
                axis);
}

// In the dumps of 0.1, a Winograd convolution had only its transformed filter.
void undoUnguardedWinograd(Program& program, Operation& op) {
  if (op.operands().size() != 2 || op.results().size() != 1 || op.operand(1) == nullptr) return;
  const Type& filter = op.operand(1)->type;
  if (!filter.isTensor() || filter.dtype != DType::Float32 || filter.rank() != 6 ||
      filter.shape[2] != filter.shape[3] || (filter.shape[2] != 4 && filter.shape[2] != 6)) {
    return;
  }
  Builder builder(program, op);
  const Tensor taps = tapsOf(tapsOf(builder(op.operand(1)), 2), 3);
  const OpSpec direct = {&program.registry().at(prim::kPackedConv),
                         {op.operand(0), taps.value()},
                         op.attributes,
                         {op.result()->type},
                         op.location};
  replaceOp(op, op.block().insert(direct, &op).results());
}

}  // namespace

void migrateText(Program& program) {
  std::vector<Operation*> winograds;
  walk(program.body(), [&](Operation& op) {
    keepLegacyResize(op);
    if (op.is(prim::kWinogradConv)) winograds.push_back(&op);
  });
  for (Operation* op : winograds) {
    if (op->regions.empty()) undoUnguardedWinograd(program, *op);
  }
}

}  // namespace pirc
