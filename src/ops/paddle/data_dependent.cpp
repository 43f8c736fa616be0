// Ops whose result sizes depend on the contents of their operands.
#include "ops/control_flow.h"
#include "ops/paddle/declaration.h"
#include "ops/paddle/spatial.h"

namespace pirc::paddle {
namespace {

using Types = std::vector<Type>;

DimExpr countUpTo(const Call& c, std::string_view what, DimExpr most) {
  const DimExpr count = c.rules().dataSize(what);
  c.rules().require(atMost(count, most), [&] {
    return fmt::format("{} is at most {}, which is too few for later ops", what, most.str());
  });
  return count;
}

Types nonzero(const Call& c) {
  const DimExpr count = countUpTo(c, "the number of true elements", c.x().type().count());
  return {Type::tensor(DType::Int64, {count, c.x().rank()})};
}

Types maskedSelect(const Call& c) {
  const Dims shape = c.rules().broadcast(c.x().shape(), c.tensor("mask").shape());
  return {Type::tensor(c.x().dtype(), {countUpTo(c, "the number selected", product(shape))})};
}

// How a legacy program merges the results of two conditional blocks.
Types selectInput(const Call& c) {
  const Tensors choices = c.tensors("x");
  if (choices.size() != 2) unsupported("choosing among other than two values");
  if (const std::optional<Dims>& mask = c.tensor("mask").type().data; mask && mask->size() == 1) {
    if (mask->front().constant()) return {choices[mask->front() == 0 ? 0 : 1].type()};
  }
  return {
      eitherType(choices[0].type(), choices[1].type(), c.declaredResult(), "result 0", c.rules())};
}

}  // namespace

void declareDataDependent(Declarer& ops) {
  ops.define("nonzero", "Tensor x -> Tensor(out)")
      .legacy("where_index", "Condition=x")
      .hasOnlyShapes(nonzero);

  ops.define("masked_select", "Tensor x, Tensor mask -> Tensor(out)")
      .legacy("masked_select", "Y=out")
      .hasOnlyShapes(maskedSelect);

  ops.define("select_input", "Tensor[] x, Tensor mask -> Tensor(out)")
      .legacy("select_input")
      .hasOnlyShapes(selectInput);
}

}  // namespace pirc::paddle
