#include "ops/prim/define.h"
#include "support/text.h"

namespace pirc::prim {
namespace {

int64_t axisOf(const Operation& op) {
  const int64_t axis = op.attr("axis").asInt();
  if (axis != normalizeAxis(axis, op.operand(0)->type.rank())) {
    fail("the axis must count from the front");
  }
  return axis;
}

// The number of runs of elements that start at `axis`.
int64_t outerCount(const Ints& shape, int64_t axis) {
  return elementCount(std::span(shape).first(axis));
}

template <typename Sequence, typename Part>
Sequence interleave(const std::vector<Part>& parts, int64_t runs) {
  Sequence joined;
  for (int64_t run = 0; run < runs; ++run) {
    for (const Part& part : parts) {
      const int64_t length = std::ssize(part) / runs;
      joined.insert(joined.end(), part.begin() + run * length, part.begin() + (run + 1) * length);
    }
  }
  return joined;
}

Type inferConcat(const Operation& op, const ShapeRules& rules) {
  const int64_t axis = axisOf(op);
  const Type& first = op.operand(0)->type;
  Dims shape = first.shape;
  DimExpr length = 0;
  std::vector<Dims> data;
  for (const Value* part : op.operands()) {
    expectSameDType(first, part->type);
    if (part->type.rank() == first.rank()) shape[axis] = part->type.shape[axis];
    shape = rules.unify(shape, part->type.shape, "the sizes off the joined axis");
    length = length + shape[axis];
    if (part->type.data) data.push_back(*part->type.data);
  }
  shape[axis] = length;
  Type type = Type::tensor(first.dtype, shape);
  if (data.size() == op.operands().size() && type.isTrackable()) {
    type.data = interleave<Dims>(data, outerCount(*constantsOf(shape), axis));
  }
  return type;
}

Literal evaluateConcat(const Operation& op, std::span<const Literal> parts) {
  const Ints shape = fixedShape(op);
  return {parts[0].dtype(), shape,
          interleave<std::string>(mapTo(parts, std::mem_fn(&Literal::bytes)),
                                  outerCount(shape, axisOf(op)))};
}

Type inferGather(const Operation& op, const ShapeRules& rules) {
  const Type& source = op.operand(0)->type;
  const Type& indices = op.operand(1)->type;
  if (indices.rank() != 1 || indices.dtype != DType::Int64) {
    fail("indices must be a vector of int64, but are {}", indices.str());
  }
  Dims shape = source.shape;
  DimExpr& size = shape[axisOf(op)];
  rules.require(anyOf({pirc::atLeast(size, 1), equal(indices.shape[0], 0)}),
                [&] { return fmt::format("there is nothing to pick in {}", source.str()); });
  size = indices.shape[0];
  return Type::tensor(source.dtype, shape);
}

Literal evaluateGather(const Operation& op, std::span<const Literal> operands) {
  const Literal& source = operands[0];
  const int64_t axis = axisOf(op);
  const int64_t size = source.shape()[axis];
  const size_t width =
      elementCount(std::span(source.shape()).subspan(axis + 1)) * sizeOf(source.dtype());
  const Ints indices = operands[1].ints();
  std::string bytes;
  for (int64_t run = 0; run < outerCount(source.shape(), axis); ++run) {
    for (const int64_t index : indices) {
      const int64_t row = run * size + std::clamp<int64_t>(index, 0, size - 1);
      bytes += source.bytes().substr(row * width, width);
    }
  }
  return {source.dtype(), fixedShape(op), std::move(bytes)};
}

}  // namespace

void defineConcatAndGather(OpRegistry& registry) {
  define(registry, kConcat, kOneOrMore, inferConcat).attach(Evaluate{evaluateConcat});
  define(registry, kGather, 2, inferGather).attach(Evaluate{evaluateGather});
}

Tensor concat(const Tensors& parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to join");
  const int64_t joined = parts[0].axis(axis);
  if (parts.size() == 1) return parts[0];
  return parts[0].builder().create(kConcat, parts, {{"axis", joined}});
}

Tensor gather(Tensor x, Tensor indices, int64_t axis) {
  return x.builder().create(kGather, {x, indices}, {{"axis", x.axis(axis)}});
}

}  // namespace pirc::prim
