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
      c.sizes("shape"));
}

DimExpr rangeLength(const Call& c, DType dtype) {
  for (const std::string_view name : {"start", "end", "step"}) {
    const Type& type = c.tensor(name).type();
    if (!type.data && !type.reals && !type.floatSizes) return c.rules().dataSize("its length");
  }
  const double step = c.real("step");
  if (step == 0) fail("the step is 0");
  const auto isWhole = [&](std::string_view name) {
    const Type& type = c.tensor(name).type();
    if (type.floatSizes) return type.floatSizes->scale == 1 && type.floatSizes->divisor == 1;
    return type.data ||
           (std::abs(c.real(name)) <= kMaxDimension && std::fmod(c.real(name), 1) == 0);
  };
  if (isInteger(dtype) || (isWhole("start") && isWhole("end") && isWhole("step"))) {
    const auto whole = [&](std::string_view name) {
      return cast(reshape(c.tensor(name), {}), DType::Int64).type().data.value().front();
    };
    const DimExpr span = whole("end") - whole("start");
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

// Each release has had its own names for the list of values.
Tensor assignValue(const Call& c) {
  const DType dtype = c.dtype("dtype");
  const Ints shape = c.ints("shape");
  for (const std::string_view name :
       {"values", "fp32_values", "fp64_values", "int32_values", "int64_values", "bool_values"}) {
    const std::vector<double> values = c.reals(name);
    if (std::ssize(values) != elementCount(shape)) continue;
    return constant(c.builder(), dtype == DType::Int64 ? Literal::ofInts(dtype, shape, c.ints(name))
                                                       : Literal::ofReals(dtype, shape, values));
  }
  fail("the values do not fill the shape {}", listText(shape));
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
        return broadcastTo(c.scalar("value", c.dtype("dtype")), c.sizes("shape"));
      });

  ops.define("full_like", "Tensor x, Scalar value=0, DataType? dtype -> Tensor(out)")
      .legacy("fill_any_like")
      .expands([](const Call& c) {
        const DType dtype = c.has("dtype") ? c.dtype("dtype") : c.x().dtype();
        return broadcastTo(c.scalar("value", dtype), c.x().shape());
      });

  ops.define("full_int_array", "int[] value, DataType dtype=int64 -> Tensor(out)")
      .expands([](const Call& c) {
        const Ints values = c.ints("value");
        return constant(c.builder(),
                        Literal::ofInts(c.dtype("dtype"), {std::ssize(values)}, values));
      });

  const std::string contents =
      "int[] shape, DataType dtype, float[] values=[], float[] fp32_values=[], "
      "float[] fp64_values=[], int[] int32_values=[], int[] int64_values=[], int[] bool_values=[] "
      "-> Tensor(out)";
  ops.define("assign_value", contents).legacy("assign_value").expands(assignValue);
  ops.define("assign_value_", "Tensor output, " + contents).expands(assignValue);

  ops.define("arange", "Tensor start, Tensor end, Tensor step, DataType? dtype -> Tensor(out)")
      .legacy("range")
      .expands(arange);

  ops.define("shape", "Tensor x -> Tensor(out)")
      .legacy("shape", "Input=x")
      .expands(std::bind_front(shapeOf, DType::Int32));
  ops.define("shape64", "Tensor x -> Tensor(out)").expands(std::bind_front(shapeOf, DType::Int64));
  // Of selected rows, which only training has.
  ops.define("shape_sr", "Tensor x -> Tensor(out)").hasOnlyShapes([](const Call& c) {
    return std::vector{shapeOf(DType::Int32, c).type()};
  });

  ops.define("numel", "Tensor x -> Tensor(out)")
      .legacy("size", "Input=x")
      .expands(
          [](const Call& c) { return sizeAs(c.builder(), DType::Int64, c.x().type().count()); });

  ops.define("assign", "Tensor x -> Tensor(out)").legacy("assign").expands([](const Call& c) {
    return c.x();
  });
}

}  // namespace pirc::paddle
