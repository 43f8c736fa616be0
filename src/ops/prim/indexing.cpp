#include "ops/cache.h"
#include "ops/prim/define.h"
#include "support/text.h"

namespace pirc::prim {
namespace {

// Those of a gather or scatter, whose index tensors are its last operands.
Ints checkedAxes(const Operation& op, size_t otherOperands) {
  const Ints axes = indexedAxes(op);
  const int64_t rank = op.operand(0)->type.rank();
  if (axes.empty() || axes.size() + otherOperands != op.operands().size()) {
    fail("needs an index tensor for each of one or more axes");
  }
  for (const int64_t axis : axes) {
    if (axis < 0 || axis >= rank || std::ranges::count(axes, axis) > 1) {
      fail("{} are not distinct axes of {}", listText(axes), op.operand(0)->type.str());
    }
  }
  return axes;
}

// Requires that the index tensors fit `shape`, and that there is something for them to point at.
void expectIndices(const Operation& op, const Ints& axes, const Dims& shape,
                   const ShapeRules& rules) {
  const Type& source = op.operand(0)->type;
  for (const Value* value : std::span(op.operands()).last(axes.size())) {
    const Type& indices = value->type;
    if (indices.rank() != source.rank() || indices.dtype != DType::Int64) {
      fail("indices must be int64 of rank {}, but are {}", source.rank(), indices.str());
    }
    Dims spread = indices.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (spread[axis] == 1) spread[axis] = shape[axis];
    }
    rules.unify(spread, shape, "the shapes of the indices and of what they place");
  }
  std::vector<Condition> empty;
  for (const DimExpr size : shape) empty.push_back(equal(size, 0));
  for (const int64_t axis : axes) {
    std::vector<Condition> either = {pirc::atLeast(source.shape[axis], 1)};
    std::ranges::copy_if(empty, std::back_inserter(either),
                         [](const Condition& part) { return decide(part) != false; });
    rules.require(anyOf(either),
                  [&] { return fmt::format("there is nothing to pick in {}", source.str()); });
  }
}

Type inferGather(const Operation& op, const ShapeRules& rules) {
  const Ints axes = checkedAxes(op, 1);
  Dims shape = op.operand(0)->type.shape;
  for (const int64_t axis : axes) {
    shape[axis] = 1;
    for (const Value* indices : std::span(op.operands()).subspan(1)) {
      const Dims& sizes = indices->type.shape;
      if (axis < std::ssize(sizes) && sizes[axis] != 1) shape[axis] = sizes[axis];
    }
  }
  expectIndices(op, axes, shape, rules);
  return Type::tensor(op.operand(0)->type.dtype, shape);
}

// Row-major, and 0 along the axes of size 1.
Ints spreadingStrides(const Ints& shape) {
  Ints strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    if (shape[axis] != 1) strides[axis] = stride;
  }
  return strides;
}

Literal evaluateGather(const Operation& op, std::span<const Literal> operands) {
  const Literal& source = operands[0];
  const Ints shape = fixedShape(op);
  const Ints axes = indexedAxes(op);
  const Ints sourceStrides = spreadingStrides(source.shape());
  Ints ownStrides = sourceStrides;
  for (const int64_t axis : axes) ownStrides[axis] = 0;
  const auto picks = mapTo(operands.subspan(1), std::mem_fn(&Literal::ints));
  const auto pickStrides =
      mapTo(operands.subspan(1), [](const Literal& x) { return spreadingStrides(x.shape()); });

  Ints index(shape.size());
  const auto offset = [&](const Ints& strides) {
    return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
  };
  const size_t width = sizeOf(source.dtype());
  std::string bytes;
  bytes.reserve(elementCount(shape) * width);
  for (int64_t left = elementCount(shape); left > 0; --left) {
    int64_t element = offset(ownStrides);
    for (size_t k = 0; k < axes.size(); ++k) {
      const int64_t pick = picks[k][offset(pickStrides[k])];
      element += std::clamp<int64_t>(pick, 0, source.shape()[axes[k]] - 1) * sourceStrides[axes[k]];
    }
    bytes += source.bytes().substr(element * width, width);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
    }
  }
  return {source.dtype(), shape, std::move(bytes)};
}

const Type& updatesOf(const Operation& op) {
  if (op.operands().size() < 2) fail("the updates are missing");
  const Type& target = op.operand(0)->type;
  const Type& updates = op.operand(1)->type;
  expectSameDType(target, updates);
  if (updates.rank() != target.rank()) {
    fail("the ranks of {} and its updates {} differ", target.str(), updates.str());
  }
  return updates;
}

Type inferScatter(const Operation& op, const ShapeRules& rules) {
  const Type& target = op.operand(0)->type;
  const Type& updates = updatesOf(op);
  const Ints axes = checkedAxes(op, 2);
  const bool arithmetic = combinerOf(op) == ScalarOp::Add || combinerOf(op) == ScalarOp::Mul;
  if (arithmetic && target.dtype == DType::Bool) fail("bools cannot be added or multiplied");
  Dims shape = target.shape;
  for (const int64_t axis : axes) shape[axis] = updates.shape[axis];
  shape = rules.unify(shape, updates.shape, "the sizes off the indexed axes");
  expectIndices(op, axes, shape, rules);
  return Type::tensor(target.dtype, target.shape);
}

Type inferUpdateSlice(const Operation& op, const ShapeRules& rules) {
  const Type& target = op.operand(0)->type;
  const Type& updates = updatesOf(op);
  const UpdateSliceSpec spec = UpdateSliceSpec::of(op);
  const Dims& starts = spec.starts;
  const Ints& steps = spec.steps;
  if (std::ssize(starts) != target.rank() || starts.size() != steps.size() || contains(steps, 0)) {
    fail("needs a start, and a step other than 0, for each axis");
  }
  for (size_t axis = 0; axis < starts.size() && !isAppend(op); ++axis) {
    const DimExpr last = starts[axis] + (updates.shape[axis] - 1) * steps[axis];
    const auto [low, high] =
        steps[axis] > 0 ? std::pair(starts[axis], last) : std::pair(last, starts[axis]);
    const Condition inside =
        allOf({pirc::atLeast(low, 0), pirc::atMost(high, target.shape[axis] - 1)});
    rules.require(anyOf({inside, equal(updates.shape[axis], 0)}), [&] {
      return fmt::format("{} does not fit into {} at {}", updates.str(), target.str(), str(starts));
    });
  }
  return Type::tensor(target.dtype, target.shape);
}

// Spreads just those sizes that the run may find to be 1.
Tensors fitIndices(Tensors operands, const Tensors& indices, const Dims& shape) {
  for (const Tensor& index : indices) {
    Dims sizes = index.shape();
    for (size_t axis = 0; axis < std::min(sizes.size(), shape.size()); ++axis) {
      if (sizes[axis] != 1) sizes[axis] = shape[axis];
    }
    operands.push_back(broadcastTo(index, sizes));
  }
  return operands;
}

Ints fromTheFront(Tensor x, const Ints& axes) {
  return mapTo(axes, [&](int64_t axis) { return x.axis(axis); });
}

}  // namespace

void defineIndexing(OpRegistry& registry) {
  define(registry, kGather, kOneOrMore, inferGather)
      .attach(AttributeNames("axes"))
      .attach(Evaluate{evaluateGather});
  define(registry, kScatter, kOneOrMore, inferScatter)
      .attach(AttributeNames("axes", kCombinerAttribute));
  define(registry, kUpdateSlice, 2, inferUpdateSlice)
      .attach(AttributeNames("starts", "steps", kAppendsAttribute));
}

Tensor checkedIndices(Tensor indices, DimExpr size, Negatives negatives) {
  if (!isInteger(indices.dtype())) fail("indices must be integers, not {}", indices.type().str());
  const Tensor limit = sizeAs(indices.builder(), DType::Int64, size);
  Tensor wide = cast(indices, DType::Int64);
  if (negatives == Negatives::CountFromEnd) wide = select(isLess(wide, 0), wide + limit, wide);
  return checked(apply(ScalarOp::And, {isLess(-1, wide), isLess(wide, limit)}), wide);
}

Tensor gather(Tensor x, const Tensors& indices, const Ints& axes) {
  const Ints indexed = fromTheFront(x, axes);
  Dims joint(x.rank(), 1);
  for (const Tensor& index : indices) joint = x.builder().rules().broadcast(joint, index.shape());
  Dims shape = x.shape();
  for (const int64_t axis : indexed) shape[axis] = joint[axis];
  return x.builder().create(kGather, fitIndices({x}, indices, shape), {{"axes", indexed}});
}

Tensor gather(Tensor x, Tensor indices, int64_t axis) {
  return gather(x, Tensors{alongAxis(indices, x.axis(axis), x.rank())}, Ints{axis});
}

Tensor scatter(Tensor x, Tensor updates, const Tensors& indices, const Ints& axes,
               ScalarOp combiner) {
  return x.builder().create(
      kScatter, fitIndices({x, updates}, indices, updates.shape()),
      {{"axes", fromTheFront(x, axes)}, {kCombinerAttribute, infoOf(combiner).name}});
}

Ints indexedAxes(const Operation& op) { return op.attr("axes").asInts(); }

UpdateSliceSpec UpdateSliceSpec::of(const Operation& op) {
  return {op.attr("starts").asDims(), op.attr("steps").asInts()};
}

Attributes UpdateSliceSpec::attributes() const { return {{"starts", starts}, {"steps", steps}}; }

Tensor updateSlice(Tensor x, Tensor updates, const Dims& starts, const Ints& steps) {
  return x.builder().create(kUpdateSlice, {x, updates},
                            UpdateSliceSpec{starts, steps}.attributes());
}

// Each true element writes its position to its rank among them, and all others to a spare slot.
Tensor positionsOf(Tensor mask, std::string_view what) {
  Builder& builder = mask.builder();
  const DimExpr length = mask.dim(0);
  const Tensor ones = cast(mask, DType::Int64);
  const DimExpr count = sizeFrom(reduce(ones, ScalarOp::Add, {0}), what);
  builder.rules().require(pirc::atMost(count, length), [&] {
    return fmt::format("{} is at most {}, which is too few for later ops", what, length.str());
  });
  const Tensor spare = sizeAs(builder, DType::Int64, count);
  const Tensor slots = select(mask, scan(ones, ScalarOp::Add, 0) - 1, spare);
  const Tensor room = filled(builder, DType::Int64, {count + 1}, 0);
  return slice(scatter(room, iota(builder, length), {slots}, {0}, ScalarOp::Copy), 0, 0, count);
}

}  // namespace pirc::prim
