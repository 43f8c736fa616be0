#include <charconv>
#include <cmath>

#include "ops/paddle/declaration.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

// Legacy files give the value as a float32 and, exactly, as text.
Tensor parseNumber(Builder& builder, DType dtype, std::string_view text) {
  int64_t integer = 0;
  const auto asInteger = std::from_chars(text.begin(), text.end(), integer);
  if (!isFloat(dtype) && asInteger.ec == std::errc() && asInteger.ptr == text.end()) {
    return dims(builder, dtype, {}, {integer});
  }
  double real = 0;
  const auto asReal = std::from_chars(text.begin(), text.end(), real);
  if (asReal.ec != std::errc() || asReal.ptr != text.end()) {
    fail("str_value {} is not a number", inQuotes(text));
  }
  return scalar(builder, dtype, real);
}

Tensor full(const Call& c) {
  const DType dtype = c.dtype("dtype");
  const bool fromText = !c.isOperand("value") && !c.text("str_value").empty();
  return broadcastTo(
      fromText ? parseNumber(c.builder(), dtype, c.text("str_value")) : c.scalar("value", dtype),
      c.dims("shape"));
}

DimExpr rangeLength(const Call& c, DType dtype) {
  const double step = c.real("step");
  if (step == 0) fail("the step is 0");
  const auto isKnownInteger = [&](std::string_view name) {
    return c.tensor(name).type().data.has_value();
  };
  if (isInteger(dtype) ||
      (isKnownInteger("start") && isKnownInteger("end") && step == std::trunc(step))) {
    const DimExpr span = c.dim("end") - c.dim("start");
    return max(ceilDiv(step > 0 ? span : -span, std::abs(c.integer("step"))), 0);
  }
  const auto steps = [](auto start, auto end, auto by) { return std::ceil((end - start) / by); };
  const double count = dtype == DType::Float32
                           ? steps(static_cast<float>(c.real("start")),
                                   static_cast<float>(c.real("end")), static_cast<float>(step))
                           : steps(c.real("start"), c.real("end"), step);
  if (!(count <= kMaxDimension)) fail("the range has more than {} elements", kMaxDimension);
  return static_cast<int64_t>(std::max(count, 0.0));
}

Tensor arange(const Call& c) {
  const DType dtype = c.has("dtype") ? c.dtype("dtype") : c.tensor("start").dtype();
  const Tensor index = cast(iota(c.builder(), rangeLength(c, dtype)), dtype);
  const Tensor distance = index * c.scalar("step", dtype);
  return distance + c.scalar("start", dtype);
}

Tensor shapeOf(DType dtype, const Call& c) {
  return dims(c.builder(), dtype, {c.x().rank()}, c.x().shape());
}

}  // namespace

void declareCreation(Declarer& ops) {
  ops.define(
         "full",
         "IntArray shape, Scalar value=0, DataType dtype=float32, str str_value='' -> Tensor(out)")
      .legacy("fill_constant", "ShapeTensor=shape, ShapeTensorList=shape, ValueTensor=value")
      .expands(full);

  ops.define("full_with_tensor", "Tensor value, IntArray shape, DataType dtype -> Tensor(out)")
      .expands([](const Call& c) {
        return broadcastTo(c.scalar("value", c.dtype("dtype")), c.dims("shape"));
      });

  ops.define("full_int_array", "int[] value, DataType dtype=int64 -> Tensor(out)")
      .expands([](const Call& c) {
        const Ints values = c.ints("value");
        return constant(c.builder(),
                        Literal::ofInts(c.dtype("dtype"), {std::ssize(values)}, values));
      });

  ops.define("arange", "Tensor start, Tensor end, Tensor step, DataType? dtype -> Tensor(out)")
      .legacy("range")
      .expands(arange);

  ops.define("shape", "Tensor x -> Tensor(out)")
      .legacy("shape", "Input=x")
      .expands(std::bind_front(shapeOf, DType::Int32));
  ops.define("shape64", "Tensor x -> Tensor(out)").expands(std::bind_front(shapeOf, DType::Int64));

  ops.define("assign", "Tensor x -> Tensor(out)").legacy("assign").expands([](const Call& c) {
    return c.x();
  });
}

}  // namespace pirc::paddle
