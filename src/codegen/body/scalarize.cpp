// Builds a ScalarBody, by asking each op for its result at one symbolic index.
#include <map>
#include <ranges>

#include "analysis/exact_uses.h"
#include "codegen/body/index_symbols.h"
#include "codegen/body/scalar_body.h"
#include "ops/builtin.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "ops/scalar_fold.h"
#include "support/text.h"

namespace pirc {
namespace {

using Kind = ScalarNode::Kind;

bool multipliesIntegers(const Operation& op) {
  return prim::isPackedContraction(op) && !isFloat(op.result()->type.dtype);
}

// Whether a kernel that multiplies integers has stored the value, or a part of it.
bool followsIntegerSums(const Value* value) {
  const Operation* op = value != nullptr ? value->definingOp() : nullptr;
  if (op == nullptr) return false;
  if (op->is(prim::kConcat) || op->find<IndexMap>() != nullptr) {
    return std::ranges::any_of(op->operands(), followsIntegerSums);
  }
  bool found = false;
  for (const Block& block : op->regions | std::views::join) {
    walk(block, [&](const Operation& inner) { found |= multipliesIntegers(inner); });
  }
  return found;
}

class Scalarizer {
 public:
  Scalarizer(const Operation& kernel, std::span<const View> views)
      : kernel_(kernel), views_(views), exact_(valuesNeededExactly(kernelBody(kernel))) {}

  ScalarBody build() {
    const Block& block = kernelBody(kernel_);
    const Value* result = block.back().operand(0);
    for (const Operation& op : block) {
      if (prim::isPackedContraction(op)) body_.contraction = &op;
    }
    // A transposed convolution scales its sums in the kernel that interleaves its phases.
    followsIntegers_ = body_.contraction != nullptr
                           ? multipliesIntegers(*body_.contraction)
                           : std::ranges::any_of(kernel_.operands(), followsIntegerSums);
    const Operation& last = *result->definingOp();
    const Value* root = prim::isUpdate(last) ? last.operand(1) : result;
    if (body_.contraction != nullptr) root = body_.contraction->result();
    for (const DimExpr extent : root->type.shape) {
      body_.axes.push_back({extent == 1 ? 0 : newIndex(extent), extent});
    }
    Dims index = mapTo(body_.axes, std::mem_fn(&Axis::index));
    if (body_.contraction != nullptr) {
      followEpilogue(index);
      index = epilogue_.at(result).index;
    }
    // An update changes the index, from where an element is read to where it goes.
    body_.result = prim::isUpdate(last) ? update(last, index) : valueAt(result, index);
    body_.destination = offsetOf(index, views_.back().strides);
    return std::move(body_);
  }

 private:
  struct EpilogueValue {
    Dims index;
    std::optional<int> node;
  };

  DimExpr newIndex(DimExpr extent) {
    return indexSymbol(fmt::format("i{}", symbols_++), rangeBetween(0, max(extent, 2)));
  }

  // A contraction's tile is computed first, so its index is carried forward to the result.
  void followEpilogue(const Dims& index) {
    const Value* sums = body_.contraction->result();
    epilogue_[sums] = {index, body_.add({.kind = Kind::Accumulator, .dtype = sums->type.dtype})};
    for (const Operation& op : kernelBody(kernel_)) {
      const auto operand = std::ranges::find_if(
          op.operands(), [&](Value* value) { return epilogue_.contains(value); });
      if (operand == op.operands().end() || op.is(kYieldOp)) continue;
      const auto* map = op.find<IndexMap>();
      const Dims& before = epilogue_.at(*operand).index;
      epilogue_[op.result()] = {map != nullptr ? map->toResult(op, before) : before};
    }
  }

  int valueAt(const Value* value, const Dims& index) {
    if (const auto found = epilogue_.find(value); found != epilogue_.end()) {
      EpilogueValue& known = found->second;
      if (!known.node) known.node = compute(*value->definingOp(), known.index);
      return *known.node;
    }
    if (const auto found = known_.find({value, index}); found != known_.end()) return found->second;
    const std::optional<int> buffer = operandPosition(kernel_, value);
    const int node = buffer ? load(*buffer, index) : compute(*value->definingOp(), index);
    return known_[{value, index}] = node;
  }

  int load(int buffer, const Dims& index) {
    const View& view = views_[buffer];
    return body_.add({.kind = Kind::Load,
                      .dtype = view.dtype,
                      .expr = offsetOf(index, view.strides),
                      .buffer = buffer});
  }

  int loadResult(const Dims& index) { return load(static_cast<int>(views_.size()) - 1, index); }

  int compute(const Operation& op, const Dims& index) {
    if (const auto* map = op.find<IndexMap>()) {
      return valueAt(op.operand(0), map->toOperand(op, index));
    }
    if (const auto* elementwise = op.find<Elementwise>()) return apply(op, elementwise->op, index);
    if (op.is(prim::kConstant)) return constant(prim::constantValue(op));
    if (op.is(prim::kIota)) return indexValue(DType::Int64, index[0]);
    if (op.is(prim::kDims)) return sizes(op, index);
    if (op.is(prim::kGather)) return valueAt(op.operand(0), follow(op, index));
    if (op.is(prim::kScan)) return scan(op, index);
    if (op.is(prim::kReduce)) return reduce(op, index);
    if (op.is(prim::kWindowReduce)) return reduceWindow(op, index);
    if (op.is(prim::kMatmul)) return matmul(op, index);
    if (op.is(prim::kConv)) return conv(op, index);
    bug(fmt::format("{} has no scalar form", op.name()));
  }

  int indexValue(DType dtype, DimExpr value) {
    return body_.add({.kind = Kind::Index, .dtype = dtype, .expr = value});
  }

  int constant(const Literal& value) {
    invariant(value.count() == 1, "a kernel holds a constant of several elements");
    const DType dtype = value.dtype();
    if (dtype == DType::Int32 || dtype == DType::Int64) return indexValue(dtype, value.ints()[0]);
    return body_.add({.kind = Kind::Constant,
                      .dtype = dtype,
                      .integer = isFloat(dtype) ? 0 : value.ints()[0],
                      .real = value.reals()[0]});
  }

  // Integer arithmetic on indices stays a formula, which the algebra can simplify.
  int combine(ScalarOp op, DType dtype, const std::vector<int>& operands) {
    if (op == ScalarOp::Copy) return operands[0];
    if (std::ranges::all_of(operands, [&](int i) { return body_.nodes[i].kind == Kind::Index; })) {
      const Dims values = mapTo(operands, [&](int i) { return body_.nodes[i].expr; });
      if (const auto formula = applySymbolically(op, dtype, values)) {
        return indexValue(dtype, *formula);
      }
    }
    return body_.add({.kind = Kind::Apply, .dtype = dtype, .operands = operands, .op = op});
  }

  int apply(const Operation& op, ScalarOp scalarOp, const Dims& index) {
    const DType dtype = op.result()->type.dtype;
    Values operands = op.operands();
    // Paddle rounds the product, and a comparison or a rounding could show the difference.
    // What follows a contraction of integers has the same bits on every instruction set.
    const bool mayFuse = isFloat(dtype) && !exact_.contains(op.result()) && !followsIntegers_;
    for (size_t side = 0; side < 2 && scalarOp == ScalarOp::Add && mayFuse; ++side) {
      const Operation* product = operands[side]->definingOp();
      if (prim::scalarOpOf(product) == ScalarOp::Mul && operands[side]->users().size() == 1) {
        scalarOp = ScalarOp::MulAdd;
        operands = {product->operand(0), product->operand(1), operands[1 - side]};
      }
    }
    return combine(scalarOp, dtype, mapTo(operands, [&](Value* v) { return valueAt(v, index); }));
  }

  int sizes(const Operation& op, const Dims& index) {
    const Type& type = op.result()->type;
    const Dims values = prim::dimsValues(op);
    const int position =
        indexValue(DType::Int64, offsetOf(index, Type::tensor(type.dtype, type.shape).strides()));
    int chosen = indexValue(type.dtype, values.empty() ? 0 : values[0]);
    for (int64_t i = 1; i < std::ssize(values); ++i) {
      const int here =
          combine(ScalarOp::Equal, DType::Bool, {position, indexValue(DType::Int64, i)});
      chosen =
          combine(ScalarOp::Select, type.dtype, {here, indexValue(type.dtype, values[i]), chosen});
    }
    return chosen;
  }

  // Where a gather or scatter finds the element `index` in its first operand.
  Dims follow(const Operation& op, const Dims& index) {
    const Ints axes = prim::indexedAxes(op);
    const auto indices = std::span(op.operands()).last(axes.size());
    Dims target = index;
    for (size_t k = 0; k < axes.size(); ++k) {
      Dims own = index;
      for (size_t axis = 0; axis < own.size(); ++axis) {
        if (indices[k]->type.shape[axis] == 1) own[axis] = 0;
      }
      const DimExpr size = op.operand(0)->type.shape[axes[k]];
      int picked = valueAt(indices[k], own);
      picked = combine(ScalarOp::Min, DType::Int64, {picked, indexValue(DType::Int64, size - 1)});
      picked = combine(ScalarOp::Max, DType::Int64, {picked, indexValue(DType::Int64, 0)});
      if (body_.nodes[picked].kind == Kind::Index) {
        target[axes[k]] = body_.nodes[picked].expr;
      } else {
        target[axes[k]] = newIndex(size);
        body_.indirect[target[axes[k]]] = picked;
      }
    }
    return target;
  }

  // A NaN on either side gives NaN, as in a reduction.
  int accumulate(const Operation& op, int total, int term) {
    return combineTerm(prim::combinerOf(op), op.result()->type.dtype, total, term,
                       [&](ScalarOp each, DType dtype, const std::vector<int>& operands) {
                         return combine(each, dtype, operands);
                       });
  }

  int update(const Operation& op, Dims& index) {
    const int value = valueAt(op.operand(1), index);
    if (op.is(prim::kUpdateSlice)) {
      const auto [starts, steps] = prim::UpdateSliceSpec::of(op);
      for (size_t i = 0; i < index.size(); ++i) index[i] = starts[i] + index[i] * steps[i];
      return value;
    }
    for (const int64_t axis : prim::indexedAxes(op)) body_.sequential.push_back(index[axis]);
    body_.accumulation = {value, prim::combinerOf(op), false};
    index = follow(op, index);
    const bool overwrites = prim::combinerOf(op) == ScalarOp::Copy;
    return overwrites ? value : accumulate(op, loadResult(index), value);
  }

  // The running total is read back from the result. The first element ignores what it finds there.
  int scan(const Operation& op, Dims index) {
    const int term = valueAt(op.operand(0), index);
    DimExpr& position = index[prim::axisOf(op)];
    body_.sequential.push_back(position);
    body_.accumulation = {term, prim::combinerOf(op), true};
    const int isFirst = combine(ScalarOp::Equal, DType::Bool,
                                {indexValue(DType::Int64, position), indexValue(DType::Int64, 0)});
    position = max(position - 1, 0);
    return combine(ScalarOp::Select, op.result()->type.dtype,
                   {isFirst, term, accumulate(op, loadResult(index), term)});
  }

  DimExpr addLoop(std::vector<ReductionLoop>& loops, DimExpr begin, DimExpr end, DimExpr limit) {
    return loops.emplace_back(ReductionLoop{newIndex(limit), begin, end}).index;
  }

  int reduction(ScalarOp combiner, int term, std::vector<ReductionLoop> loops) {
    if (loops.empty()) return term;
    return body_.add({.kind = Kind::Reduce,
                      .dtype = body_.nodes[term].dtype,
                      .operands = {term},
                      .op = combiner,
                      .loops = std::move(loops)});
  }

  int reduce(const Operation& op, Dims index) {
    const Type& source = op.operand(0)->type;
    const Ints axes = prim::reducedAxes(op);
    std::vector<ReductionLoop> loops;
    for (const int64_t axis : source.axisOrder()) {
      const DimExpr size = source.shape[axis];
      if (contains(axes, axis)) index[axis] = addLoop(loops, 0, size, size);
    }
    return reduction(prim::combinerOf(op), valueAt(op.operand(0), index), loops);
  }

  int reduceWindow(const Operation& op, Dims index) {
    const Dims& shape = op.operand(0)->type.shape;
    const std::vector<prim::Window> windows = prim::windowsOf(op);
    std::vector<ReductionLoop> loops;
    size_t axis = shape.size() - windows.size();
    for (const prim::Window& window : windows) {
      const DimExpr begin = window.begin(index[axis]), end = window.end(index[axis]);
      // The second step of a separated window leaves an axis as it is.
      if (!loops.empty() && begin == index[axis] && end == begin + 1 &&
          window.count == shape[axis]) {
        ++axis;
        continue;
      }
      index[axis] = addLoop(loops, max(begin, 0), min(end, shape[axis]), shape[axis]);
      loops.back().maxTripCount = (end - begin).range().max;
      ++axis;
    }
    return reduction(prim::combinerOf(op), valueAt(op.operand(0), index), loops);
  }

  int factorAt(const Operation& contraction, size_t side, const Dims& index) {
    const int factor = valueAt(contraction.operand(side), index);
    const DType accumulator = prim::typesOf(contraction).accumulator;
    if (body_.nodes[factor].dtype == accumulator) return factor;
    return combine(ScalarOp::Cast, accumulator, {factor});
  }

  int sumOfProducts(const Operation& op, const Dims& left, const Dims& right,
                    std::vector<ReductionLoop> loops) {
    const int term = combine(ScalarOp::Mul, op.result()->type.dtype,
                             {factorAt(op, 0, left), factorAt(op, 1, right)});
    return reduction(ScalarOp::Add, term, std::move(loops));
  }

  int matmul(const Operation& op, const Dims& index) {
    const DimExpr depth = op.operand(0)->type.shape.back();
    std::vector<ReductionLoop> loops;
    Dims left = index;
    Dims right(index.end() - op.operand(1)->type.rank(), index.end());
    left.back() = right[right.size() - 2] = addLoop(loops, 0, depth, depth);
    return sumOfProducts(op, left, right, loops);
  }

  int conv(const Operation& op, const Dims& index) {
    const prim::ConvGeometry geometry = prim::ConvGeometry::of(op);
    const Dims& filterShape = op.operand(1)->type.shape;
    const DimExpr group = floorDiv(index[1], floorDiv(filterShape[0], geometry.groups));
    std::vector<ReductionLoop> loops;
    const DimExpr channel = addLoop(loops, 0, filterShape[1], filterShape[1]);
    Dims input = {index[0], group * filterShape[1] + channel};
    Dims filter = {index[1], channel};
    DimExpr tapsOutside = 0;
    for (size_t i = 0; i < geometry.sizes.size(); ++i) {
      const DimExpr first = index[i + 2] * geometry.strides[i] - geometry.pads[i];
      const TapRange taps = tapsInside(first, *filterShape[i + 2].constant(), geometry.dilations[i],
                                       op.operand(0)->type.shape[i + 2]);
      filter.push_back(addLoop(loops, taps.begin, taps.end, filterShape[i + 2]));
      tapsOutside = tapsOutside + taps.begin + filterShape[i + 2] - taps.end;
      input.push_back(first + filter.back() * geometry.dilations[i]);
    }
    const int sum = sumOfProducts(op, input, filter, loops);
    const ContractionTypes types = prim::typesOf(op);
    if ((!isFloat(types.right) && prim::paddingOf(op) == nullptr) || tapsOutside == 0) return sum;
    const DimExpr atBorder = min(max(tapsOutside, 0), 1);
    return combine(ScalarOp::Add, types.accumulator, {sum, productsOfPadding(op, index, atBorder)});
  }

  // What the taps outside the input add. Even with a padding of 0, that is NaN if a weight there is
  // not finite. The loops run only where `atBorder` is 1.
  int productsOfPadding(const Operation& op, const Dims& index, DimExpr atBorder) {
    const prim::ConvGeometry geometry = prim::ConvGeometry::of(op);
    const DType dtype = prim::typesOf(op).accumulator;
    std::vector<ReductionLoop> loops;
    Dims filter = {index[1]};
    for (const DimExpr size : std::span(op.operand(1)->type.shape).subspan(1)) {
      filter.push_back(addLoop(loops, 0, loops.empty() ? size * atBorder : size, size));
    }
    const int zero = body_.add({.kind = Kind::Constant, .dtype = dtype});
    const Dims& shape = op.operand(1)->type.shape;
    const DimExpr group = floorDiv(index[1], floorDiv(shape[0], geometry.groups));
    const int padding =
        prim::paddingOf(op) != nullptr ? factorAt(op, 2, {group * shape[1] + filter[1]}) : zero;
    const int product = combine(ScalarOp::Mul, dtype, {padding, factorAt(op, 1, filter)});
    int term = zero;
    for (size_t i = 0; i < geometry.sizes.size(); ++i) {
      const DimExpr position = index[i + 2] * geometry.strides[i] - geometry.pads[i] +
                               filter[i + 2] * geometry.dilations[i];
      const DimExpr margin = min(position, op.operand(0)->type.shape[i + 2] - 1 - position);
      const int outside = combine(ScalarOp::Less, DType::Bool,
                                  {indexValue(DType::Int64, margin), indexValue(DType::Int64, 0)});
      term = combine(ScalarOp::Select, dtype, {outside, product, term});
    }
    return reduction(ScalarOp::Add, term, loops);
  }

  const Operation& kernel_;
  std::span<const View> views_;
  ExactValues exact_;
  ScalarBody body_;
  bool followsIntegers_ = false;
  int symbols_ = 0;
  std::map<std::pair<const Value*, Dims>, int> known_;
  // The contraction's result, and all that is computed from it.
  std::unordered_map<const Value*, EpilogueValue> epilogue_;
};

}  // namespace

ScalarBody scalarBodyOf(const Operation& kernel, std::span<const View> views) {
  return Scalarizer(kernel, views).build();
}

}  // namespace pirc
