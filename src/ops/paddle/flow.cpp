// The ops around branches and loops: how legacy programs merge two branches, and tensor arrays.
//
// An array is one tensor, with its elements stacked along a first axis, so they must be of one
// shape; ragged.cpp has the exception. One that nothing has been written to has the shape [0].
#include "ops/control_flow.h"
#include "ops/paddle/declaration.h"
#include "ops/paddle/indexing.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

// Two branches may give a number in different types, or as a scalar and as a vector.
Tensors madeAlike(const Tensors& choices, const Type& declared) {
  const Tensor a = choices[0];
  const Tensor b = choices[1];
  if (a.rank() != b.rank() && std::max(a.rank(), b.rank()) > 1) {
    unsupported(fmt::format("a value that may be {} or {}", a.type().str(), b.type().str()));
  }
  const bool isScalar = declared.rank() == 0 && a.type().count() == 1 && b.type().count() == 1;
  return mapTo(choices, [&](Tensor x) {
    if (a.rank() != b.rank()) x = isScalar ? reshape(x, {}) : flattened(x);
    return a.dtype() != b.dtype() ? cast(x, declared.dtype) : x;
  });
}

Tensor selectInput(const Call& c) {
  const Tensors given = c.tensors("x");
  if (given.size() > 2) unsupported("choosing among more than two values");
  if (given.size() == 1) return given[0];
  // The declared type is no guide to the real value: it may be that of the dummy.
  if (given[0].dtype() != given[1].dtype() || given[0].rank() != given[1].rank()) {
    if (isDummy(given[1].type())) return given[0];
    if (isDummy(given[0].type())) return given[1];
  }
  const Tensors choices = madeAlike(given, c.declaredResult());
  return branch(
      isEqual(reshape(c.tensor("mask"), {}), 1), [&] { return Tensors{choices[1]}; },
      [&] { return Tensors{choices[0]}; })[0];
}

Dims elementShape(Tensor array) { return {array.shape().begin() + 1, array.shape().end()}; }

// Where only the run can tell, the rule's source must say what the sizes have to do with each
// other.
void requireShapeOf(const Call& c, Tensor array) {
  const std::string source = c.location().str() + ": an array, whose tensors must have one shape,";
  for (int64_t axis = 0; axis < c.x().rank(); ++axis) {
    if (!c.rules().context().require(equal(array.dim(axis + 1), c.x().dim(axis)), source)) break;
  }
  c.rules().unify(elementShape(array), c.x().shape(), "the shapes of an array's elements");
}

Tensor writeElement(const Call& c) {
  Dims shape = c.x().shape();
  shape.insert(shape.begin(), 1);
  const Tensor element = reshape(c.x(), shape);
  const auto blank = [&](DimExpr length) {
    shape[0] = length;
    return filled(c.builder(), element.dtype(), shape, 0);
  };
  const Tensor array = c.tensor("array").dim(0) == 0 ? blank(0) : c.tensor("array");
  if (array.rank() != element.rank() || array.dtype() != element.dtype()) {
    unsupported("an array of tensors that differ in rank or type");
  }
  requireShapeOf(c, array);
  const DimExpr length = array.dim(0);
  const DimExpr index = sizeFrom(c.tensor("i"), "the index");
  if (index == length) return length == 0 ? element : concat({array, element}, 0);
  Dims starts(shape.size());
  starts[0] = index;
  const DimExpr missing = max(index + 1 - length, 0);
  return updateSlice(missing == 0 ? array : concat({array, blank(missing)}, 0), element, starts,
                     Ints(shape.size(), 1));
}

Tensor readElement(Negatives negatives, const Call& c) {
  const Tensor array = c.tensor("array");
  const Tensor index = checkedIndices(reshape(c.tensor("i"), Dims(1, 1)), array.dim(0), negatives);
  return reshape(gather(array, index, 0), elementShape(array));
}

Results popElement(const Call& c) {
  const Tensor array = c.tensor("array");
  const int64_t index = c.integer("index");
  c.rules().require(pirc::atLeast(array.dim(0), index < 0 ? -DimExpr(index) : DimExpr(index) + 1),
                    [&] { return fmt::format("the array has no element {}", index); });
  const DimExpr before = index < 0 ? array.dim(0) + index : index;
  const DimExpr after = array.dim(0) - before - 1;
  Tensors rest = {slice(array, 0, 0, before)};
  if (after != 0) rest.push_back(slice(array, 0, before + 1, after));
  return {concat(rest, 0), dropAxes(slice(array, 0, before, 1), {0})};
}

Results joinElements(const Call& c) {
  const Tensor array = c.x();
  c.rules().require(pirc::atLeast(array.dim(0), 1), [] { return "the array is empty"; });
  if (c.flag("use_stack")) return moveAxis(array, 0, c.integer("axis"));
  Dims shape = elementShape(array);
  const int64_t axis = normalizeAxis(c.integer("axis"), std::ssize(shape));
  const Tensor lengths =
      broadcastTo(sizeAs(c.builder(), DType::Int32, shape[axis]), {array.dim(0)});
  shape[axis] = shape[axis] * array.dim(0);
  return {reshape(moveAxis(array, 0, axis), shape), lengths};
}

// A false one prints its data first.
Results assertion(const Call& c) {
  const Tensor holds = cast(reshape(c.tensor("cond"), {}), DType::Bool);
  const Tensors data = c.tensorsIfAny("data");
  const auto printData = [&] {
    for (const Tensor& each : data) {
      c.builder().create("pd_op.print", {each}, {{"summarize", c.integer("summarize")}});
    }
    return Tensors();
  };
  if (!data.empty()) branch(holds, [] { return Tensors(); }, printData);
  requireAll(holds, "the assertion fails");
  return {};
}

}  // namespace

void declareFlow(Declarer& ops) {
  ops.define("select_input", "Tensor[] x, Tensor mask -> Tensor(out)")
      .legacy("select_input")
      .expands(selectInput);

  ops.define("assign_out_", "Tensor x, Tensor output -> Tensor(out)").expands([](const Call& c) {
    return c.x();
  });

  ops.define("assert", "Tensor cond, Tensor[]? data, int summarize=-1 ->").expands(assertion);

  ops.define("assign_array", "Tensor x -> Tensor(out)").expands(std::mem_fn(&Call::x));

  ops.define("create_array", "DataType dtype=float32 -> Tensor(out)").expands([](const Call& c) {
    return filled(c.builder(), c.dtype("dtype"), Dims(1, 0), 0);
  });

  ops.define("array_write_", "Tensor array, Tensor x, Tensor i -> Tensor(out)")
      .legacy("write_to_array")
      .expands(writeElement);

  ops.define("array_read", "Tensor array, Tensor i -> Tensor(out)")
      .legacy("read_from_array", "X=array")
      .expands(std::bind_front(readElement, Negatives::Fail));

  ops.define("slice_array_dense", "Tensor array, Tensor i -> Tensor(out)")
      .expands(std::bind_front(readElement, Negatives::CountFromEnd));

  ops.define("array_pop", "Tensor array, int index -> Tensor(rest), Tensor(out)")
      .expands(popElement);

  ops.define("array_length", "Tensor x -> Tensor(out)")
      .legacy("lod_array_length")
      .expands([](const Call& c) { return sizeAs(c.builder(), DType::Int64, c.x().dim(0)); });

  ops.define("array_to_tensor",
             "Tensor x, int axis=0, bool use_stack=false -> Tensor(out), Tensor(out_index)")
      .legacy("tensor_array_to_tensor", "OutIndex=out_index")
      .expands(joinElements);
}

}  // namespace pirc::paddle
