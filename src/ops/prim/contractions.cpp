#include "ops/prim/define.h"
#include "ops/prim/winograd.h"
#include "support/text.h"

namespace pirc::prim {
namespace {

struct Factors {
  const Type& left;
  const Type& right;

  explicit Factors(const Operation& op) : left(op.operand(0)->type), right(op.operand(1)->type) {
    expectSameDType(left, right);
    if (!isComputable(left.dtype) || left.dtype == DType::Bool) {
      unsupported(fmt::format("multiplying {}", nameOf(left.dtype)));
    }
  }

  void expect(bool fits) const {
    if (!fits) fail("the ranks of {} and {} do not fit", left.str(), right.str());
  }
};

// `depth` and `columns` are the right side's K and N; `batch` is its leading sizes.
Type matmulType(const Factors& factors, const Dims& batch, DimExpr depth, DimExpr columns,
                const ShapeRules& rules) {
  Dims shape = factors.left.shape;
  factors.expect(shape.size() >= 2 && (batch.empty() || batch.size() + 2 == shape.size()));
  rules.require(equal(shape.back(), depth), [&] {
    return fmt::format("inner dimensions differ: x is {}, y is {}", str(shape),
                       str(factors.right.shape));
  });
  if (!batch.empty()) rules.unify({shape.begin(), shape.end() - 2}, batch, "the batch sizes");
  shape.back() = columns;
  return Type::tensor(factors.left.dtype, shape);
}

void requirePanels(const ShapeRules& rules, const Type& packed, DimExpr panels, DimExpr channels) {
  rules.require(
      allOf(
          {equal(packed.shape.back(), kPanelWidth), equal(panels, ceilDiv(channels, kPanelWidth))}),
      [&] { return fmt::format("{} does not pack {} channels", packed.str(), channels.str()); });
}

Type inferMatmul(const Operation& op, const ShapeRules& rules) {
  const Factors factors(op);
  const Dims& right = factors.right.shape;
  factors.expect(right.size() >= 2);
  return matmulType(factors, {right.begin(), right.end() - 2}, right.end()[-2], right.back(),
                    rules);
}

Type inferPackedMatmul(const Operation& op, const ShapeRules& rules) {
  const Factors factors(op);
  const Dims& right = factors.right.shape;
  factors.expect(right.size() >= 3);
  const DimExpr channels = op.attr("channels").asDim();
  requirePanels(rules, factors.right, right.end()[-3], channels);
  return matmulType(factors, {right.begin(), right.end() - 3}, right.end()[-2], channels, rules);
}

// Checks the ranks, given how many axes the filter has beside its taps.
const Dims& filterShape(const Operation& op, size_t otherAxes) {
  const Factors factors(op);
  const size_t spatial = ConvGeometry::of(op).sizes.size();
  factors.expect(factors.left.shape.size() == spatial + 2 &&
                 factors.right.shape.size() == spatial + otherAxes);
  if (!constantsOf(factors.right.shape)) {
    unsupported(fmt::format("the dynamic filter shape {}", str(factors.right.shape)));
  }
  if (factors.right.count() == 0) fail("the filter {} is empty", factors.right.str());
  return factors.right.shape;
}

Type convType(const Operation& op, DimExpr inputChannels, DimExpr outputChannels,
              const ShapeRules& rules) {
  const Type& input = op.operand(0)->type;
  const ConvGeometry geometry = ConvGeometry::of(op);
  rules.require(equal(input.shape[1], inputChannels), [&] {
    return fmt::format("the input has {} channels, but the filter {} in {} takes {}",
                       input.shape[1].str(), str(op.operand(1)->type.shape),
                       counted(geometry.groups, "group"), inputChannels.str());
  });
  if (mod(inputChannels, geometry.groups) != 0 || mod(outputChannels, geometry.groups) != 0) {
    fail("the filter {} does not divide into {} groups", str(op.operand(1)->type.shape),
         geometry.groups);
  }
  Dims shape = {input.shape[0], outputChannels};
  shape.insert(shape.end(), geometry.sizes.begin(), geometry.sizes.end());
  requireSizes(rules, shape);
  return Type::tensor(input.dtype, shape);
}

Type inferPackedConv(const Operation& op, const ShapeRules& rules) {
  const Dims& filter = filterShape(op, 4);
  const int64_t groups = ConvGeometry::of(op).groups;
  const int64_t channels = op.attr("channels").asInt();
  if (filter[0] != groups) fail("the filter is not packed in {}", counted(groups, "group"));
  requirePanels(rules, op.operand(1)->type, filter[1], channels / groups);
  return convType(op, filter.end()[-2] * groups, channels, rules);
}

Type inferWinogradConv(const Operation& op, const ShapeRules& rules) {
  const Dims& filter = filterShape(op, 4);
  const ConvGeometry geometry = ConvGeometry::of(op);
  const Ints ones = {1, 1};
  if (geometry.strides != ones || geometry.dilations != ones || geometry.groups != 1 ||
      filter[2] != kWinogradTaps || filter[3] != kWinogradTaps) {
    fail("there is no Winograd convolution with this geometry and the filter {}", str(filter));
  }
  const Type& planes = op.operand(2)->type;
  const Type& scales = op.operand(3)->type;
  const int64_t count = planes.rank() == 4 ? planes.shape[1].constant().value_or(0) : 0;
  const auto isFloat32 = [](const Value* value) { return value->type.dtype == DType::Float32; };
  if (!std::ranges::all_of(op.operands(), isFloat32) || !winogradPatch(count) ||
      planes.shape != Dims{filter[1], count, filter[4], kPanelWidth} ||
      scales.shape != Dims{filter[1] * kPanelWidth}) {
    fail("{} and {} are not the float32 planes and scales of the filter {}", planes.str(),
         scales.str(), str(filter));
  }
  op.attr("sparse").asBool();
  return inferPackedConv(op, rules);
}

}  // namespace

void defineContractions(OpRegistry& registry) {
  define(registry, kMatmul, 2, inferMatmul);
  define(registry, kPackedMatmul, 2, inferPackedMatmul);
  define(registry, kConv, 2, [](const Operation& op, const ShapeRules& rules) {
    const Dims& filter = filterShape(op, 2);
    return convType(op, filter[1] * ConvGeometry::of(op).groups, filter[0], rules);
  });
  define(registry, kConvTranspose, 2, [](const Operation& op, const ShapeRules& rules) {
    const Dims& filter = filterShape(op, 2);
    return convType(op, filter[0], filter[1] * ConvGeometry::of(op).groups, rules);
  });
  define(registry, kDepthwiseConv, 2, [](const Operation& op, const ShapeRules& rules) {
    const Dims& filter = filterShape(op, 1);
    return convType(op, filter.back(), filter.back(), rules);
  });
  define(registry, kPackedConv, 2, inferPackedConv);
  define(registry, kWinogradConv, 4, inferWinogradConv);
}

ConvGeometry ConvGeometry::of(const Operation& op) {
  ConvGeometry geometry = {op.attr("strides").asInts(), op.attr("dilations").asInts(),
                           op.attr("pads").asDims(), op.attr("sizes").asDims(),
                           op.attr("groups").asInt()};
  const size_t spatial = geometry.sizes.size();
  if (spatial == 0 || geometry.strides.size() != spatial || geometry.dilations.size() != spatial ||
      geometry.pads.size() != spatial) {
    fail("strides, dilations, pads and sizes need one entry for each spatial axis");
  }
  if (std::min({std::ranges::min(geometry.strides), std::ranges::min(geometry.dilations),
                geometry.groups}) < 1) {
    fail("strides, dilations and groups must be positive");
  }
  return geometry;
}

Attributes ConvGeometry::attributes() const {
  return {{"strides", strides},
          {"dilations", dilations},
          {"pads", pads},
          {"sizes", sizes},
          {"groups", groups}};
}

Tensor matmul(Tensor a, Tensor b) { return a.builder().create(kMatmul, {a, b}); }

Tensor conv(Tensor x, Tensor filter, const ConvGeometry& geometry) {
  return x.builder().create(kConv, {x, filter}, geometry.attributes());
}

Tensor convTranspose(Tensor x, Tensor filter, const ConvGeometry& geometry) {
  return x.builder().create(kConvTranspose, {x, filter}, geometry.attributes());
}

bool isConvolution(const Operation& op) {
  return op.is(kConv) || op.is(kConvTranspose) || op.is(kPackedConv) || op.is(kDepthwiseConv) ||
         op.is(kWinogradConv);
}

bool isPackedContraction(const Operation& op) {
  return op.is(kPackedMatmul) || op.is(kPackedConv) || op.is(kDepthwiseConv) ||
         op.is(kWinogradConv);
}

bool isContraction(const Operation& op) {
  return op.is(kMatmul) || op.is(kPackedMatmul) || isConvolution(op);
}

}  // namespace pirc::prim
