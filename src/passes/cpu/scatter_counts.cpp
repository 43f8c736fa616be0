#include "analysis/index_maps.h"
#include "ops/blocks.h"
#include "ops/prim.h"
#include "passes/cpu/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

// With fewer classes, comparing whole vectors is as fast as adding one by one.
constexpr int64_t kFewestClasses = 64;

// Which element lies behind the index maps, for each of the value's.
Element sourceOf(const Value* value) {
  Element element = {value, symbolicIndex(value->type.shape)};
  while (const std::optional<Element> before = element.beforeMap()) element = *before;
  return element;
}

// The axis along which `classes` counts from 0, if `ids` is the same all along it.
std::optional<int64_t> classAxisOf(const Value* ids, const Value* classes) {
  const Element counted = sourceOf(classes);
  if (definedBy(counted.tensor, prim::kIota) == nullptr) return std::nullopt;
  const Dims index = symbolicIndex(classes->type.shape);
  const int64_t axis = std::ranges::find(index, counted.index[0]) - index.begin();
  if (axis == std::ssize(index) || classes->type.shape[axis].range().max < kFewestClasses) {
    return std::nullopt;
  }
  const auto varies = [&](DimExpr each) { return each.dependsOn(index[axis]); };
  return std::ranges::any_of(sourceOf(ids).index, varies) ? std::nullopt : std::optional(axis);
}

Tensor countByScatter(Tensor ids, int64_t classAxis, const Operation& sum) {
  using namespace prim;
  Builder& builder = ids.builder();
  const DimExpr classes = ids.dim(classAxis);
  ids = slice(ids, classAxis, 0, min(classes, 1));
  // Counts are exact in integers, however many there are.
  const DType dtype = ids.type().count().range().max <= INT32_MAX ? DType::Int32 : DType::Int64;
  const Tensor ones = cast(isWithin(ids, classes), dtype);
  Ints axes = reducedAxes(sum);
  if (contains(axes, classAxis)) return reduce(ones, ScalarOp::Add, axes);
  axes.insert(std::ranges::upper_bound(axes, classAxis), classAxis);
  const Tensors places = mapTo(axes, [&](int64_t axis) {
    return axis == classAxis ? ids : filled(builder, DType::Int64, Dims(ids.rank(), 1), 0);
  });
  return scatter(filled(builder, dtype, sum.result()->type.shape, 0), ones, places, axes,
                 ScalarOp::Add);
}

Value* scatterCount(Program& program, Operation& sum) {
  if (!sum.is(prim::kReduce) || prim::combinerOf(sum) != ScalarOp::Add) return nullptr;
  const DType dtype = sum.result()->type.dtype;
  const Operation* term = sum.operand(0)->definingOp();
  while (prim::scalarOpOf(term) == ScalarOp::Cast) term = term->operand(0)->definingOp();
  if (prim::scalarOpOf(term) != ScalarOp::Equal) return nullptr;
  for (size_t side = 0; side < 2; ++side) {
    Value* ids = term->operand(side);
    if (const std::optional<int64_t> axis = classAxisOf(ids, term->operand(1 - side))) {
      Builder builder(program, sum);
      return prim::cast(countByScatter(builder(ids), *axis, sum), dtype).value();
    }
  }
  return nullptr;
}

}  // namespace

void scatterCounts(Program& program) {
  rewriteEverywhere(program, {std::bind_front(scatterCount, std::ref(program))});
}

}  // namespace pirc
