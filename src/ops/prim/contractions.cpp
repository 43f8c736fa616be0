#include "ops/contractions.h"

#include <bit>

#include "ops/prim/define.h"
#include "ops/prim/groups.h"
#include "ops/prim/rounded_factors.h"
#include "ops/prim/winograd.h"
#include "support/text.h"

namespace pirc::prim {
namespace {

constexpr const char* kAccumulator = kAccumulatorAttribute;
constexpr const char* kSmallPairs = "small_pairs";
constexpr const char* kInterleave = "interleave";
constexpr const char* kRoundsLeft = "rounds_left";

struct FactorTypes {
  const Type& left;
  const Type& right;
  DType accumulator;

  explicit FactorTypes(const Operation& op)
      : left(op.operand(0)->type), right(op.operand(1)->type), accumulator(left.dtype) {
    if (op.attributes.contains(kAccumulator)) {
      accumulator = op.attr(kAccumulator).asDType();
    } else {
      expectSameDType(left, right);
    }
    for (const DType dtype : {left.dtype, right.dtype, accumulator}) {
      if (!isComputable(dtype) || dtype == DType::Bool) {
        unsupported(fmt::format("multiplying {}", nameOf(dtype)));
      }
      if (!convertsExactly(dtype, accumulator)) {
        fail("an accumulator of {} cannot hold every {}", nameOf(accumulator), nameOf(dtype));
      }
    }
    if (roundsLeft(op) && (left.dtype != DType::Float32 || right.dtype != DType::BFloat16 ||
                           accumulator != DType::Float32)) {
      fail("{} is for float32 by bfloat16, summed in float32", kRoundsLeft);
    }
  }

  void expect(bool fits) const {
    if (!fits) fail("the ranks of {} and {} do not fit", left.str(), right.str());
  }
};

// `depth` and `columns` are the right side's K and N; `batch` is its leading sizes.
Type matmulType(const FactorTypes& factors, const Dims& batch, DimExpr depth, DimExpr columns,
                const ShapeRules& rules) {
  Dims shape = factors.left.shape;
  factors.expect(shape.size() >= 2 && (batch.empty() || batch.size() + 2 == shape.size()));
  rules.require(equal(shape.back(), depth), [&] {
    return fmt::format("inner dimensions differ: x is {}, y is {}", str(shape),
                       str(factors.right.shape));
  });
  if (!batch.empty()) rules.unify({shape.begin(), shape.end() - 2}, batch, "the batch sizes");
  shape.back() = columns;
  return Type::tensor(factors.accumulator, shape);
}

void requirePanels(const ShapeRules& rules, const Operation& op, DimExpr panels, DimExpr channels) {
  rules.require(equal(panels, Packing::of(op).layout.panelsFor(channels)), [&] {
    return fmt::format("{} does not pack {} channels", op.operand(1)->type.str(), channels.str());
  });
}

Type inferMatmul(const Operation& op, const ShapeRules& rules) {
  const FactorTypes factors(op);
  const Dims& right = factors.right.shape;
  factors.expect(right.size() >= 2);
  const auto depthAxis = right.end() - 2;
  return matmulType(factors, {right.begin(), depthAxis}, *depthAxis, right.back(), rules);
}

Type inferPackedMatmul(const Operation& op, const ShapeRules& rules) {
  const FactorTypes factors(op);
  const Dims& right = factors.right.shape;
  factors.expect(right.size() >= 3 && factors.left.rank() >= 2);
  const Packing packing = Packing::of(op);
  const auto panelAxis = right.end() - 3;
  requirePanels(rules, op, *panelAxis, packing.channels);
  return matmulType(factors, {right.begin(), panelAxis}, packing.depth, packing.channels, rules);
}

// Checks the ranks, given how many axes the filter has beside its taps.
const Dims& filterShape(const Operation& op, size_t otherAxes) {
  const FactorTypes factors(op);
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
  if (const Value* padding = paddingOf(op)) {
    if (isFloat(input.dtype) || isFloat(op.operand(1)->type.dtype)) {
      unsupported("padding a convolution of floats with other values than 0");
    }
    expectSameDType(padding->type, input);
    if (padding->type.shape != Dims{inputChannels}) {
      fail("the padding {} needs a value for each of {} channels", padding->type.str(),
           inputChannels.str());
    }
  }
  Dims shape = {input.shape[0], outputChannels};
  shape.insert(shape.end(), geometry.sizes.begin(), geometry.sizes.end());
  requireSizes(rules, shape);
  return Type::tensor(FactorTypes(op).accumulator, shape);
}

Type inferConv(const Operation& op, const ShapeRules& rules) {
  const Dims& filter = filterShape(op, 2);
  return convType(op, filter[1] * ConvGeometry::of(op).groups, filter[0], rules);
}

Type inferConvTranspose(const Operation& op, const ShapeRules& rules) {
  const Dims& filter = filterShape(op, 2);
  return convType(op, filter[0], filter[1] * ConvGeometry::of(op).groups, rules);
}

Type inferDepthwiseConv(const Operation& op, const ShapeRules& rules) {
  const Dims& filter = filterShape(op, 1);
  return convType(op, filter.back(), filter.back(), rules);
}

Type inferPackedConv(const Operation& op, const ShapeRules& rules) {
  const Dims& filter = filterShape(op, 4);
  const int64_t groups = ConvGeometry::of(op).groups;
  const int64_t channels = op.attr("channels").asInt();
  if (filter[0] != groups) fail("the filter is not packed in {}", counted(groups, "group"));
  requirePanels(rules, op, filter[1], channels / groups);
  return convType(op, Packing::of(op).depth * groups, channels, rules);
}

Type inferWinogradConv(const Operation& op, const ShapeRules& rules) {
  const Dims& filter = filterShape(op, 4);
  const ConvGeometry geometry = ConvGeometry::of(op);
  const Ints ones = {1, 1};
  if (geometry.strides != ones || geometry.dilations != ones || geometry.groups != 1 ||
      filter[2] != kWinogradTaps || filter[3] != kWinogradTaps ||
      Packing::of(op).layout.interleave != 1) {
    fail("there is no Winograd convolution with this geometry and the filter {}", str(filter));
  }
  const Type& planes = op.operand(2)->type;
  const Type& scales = op.operand(3)->type;
  const int64_t count = planes.rank() == 4 ? planes.shape[1].constant().value_or(0) : 0;
  const auto isFloat32 = [](const Value* value) { return value->type.dtype == DType::Float32; };
  if (!isFloat(op.operand(0)->type.dtype)) {
    fail("the input {} of a Winograd convolution is not of floats", op.operand(0)->type.str());
  }
  if (!std::ranges::all_of(std::span(op.operands()).subspan(1), isFloat32) ||
      FactorTypes(op).accumulator != DType::Float32 || !winogradPatch(count) ||
      planes.shape != Dims{filter[1], count, filter[4], filter[5]} ||
      scales.shape != Dims{filter[1] * filter[5]}) {
    fail("{} and {} are not the float32 planes and scales of the filter {}", planes.str(),
         scales.str(), str(filter));
  }
  hasSparseInput(op);
  return inferPackedConv(op, rules);
}

Tensor createContraction(std::string_view name, const Factors& factors, Attributes attributes,
                         std::span<Value* const> furtherOperands = {}) {
  const DType accumulator = factors.accumulator.value_or(factors.left.dtype());
  const ContractionTypes types = {factors.left.dtype(), factors.right.dtype(), accumulator};
  attributes.erase(kAccumulator);
  if (types.left == types.right) attributes.erase(kRoundsLeft);
  if (factors.accumulator && !types.isUniform()) attributes.emplace(kAccumulator, accumulator);
  Tensors operands = {factors.left, factors.right};
  if (factors.padding) operands.push_back(*factors.padding);
  for (Value* operand : furtherOperands) operands.push_back(factors.left.builder()(operand));
  return factors.left.builder().create(name, operands, std::move(attributes));
}

Attributes withPacking(Attributes attributes, const PackedLayout& layout, DimExpr channels) {
  attributes.emplace("channels", channels);
  if (layout.interleave != 1) attributes.emplace(kInterleave, layout.interleave);
  return attributes;
}

// Of an integer, without its sign; of a float, those of its significand.
int precisionBits(DType dtype) {
  switch (dtype) {
    case DType::Float16: return 11;
    case DType::BFloat16: return 8;
    case DType::Float32: return 24;
    case DType::Float64: return 53;
    default: return 8 * static_cast<int>(sizeOf(dtype)) - (isSigned(dtype) ? 1 : 0);
  }
}

}  // namespace

void defineContractions(OpRegistry& registry) {
  const auto convAttributes = [](auto... further) {
    return AttributeNames(kAccumulator, "strides", "dilations", "pads", "sizes", "groups",
                          further...);
  };
  define(registry, kMatmul, 2, inferMatmul).attach(AttributeNames(kAccumulator));
  define(registry, kPackedMatmul, 2, inferPackedMatmul)
      .attach(AttributeNames(kAccumulator, "channels", kInterleave, kRoundsLeft, kSmallPairs));
  const auto definePadded = [&](std::string_view name, TypeRule rule) -> OpInfo& {
    return define(registry, name, {2, 3}, std::move(rule));
  };
  definePadded(kConv, inferConv).attach(convAttributes());
  define(registry, kConvTranspose, 2, inferConvTranspose).attach(convAttributes());
  definePadded(kDepthwiseConv, inferDepthwiseConv).attach(convAttributes());
  definePadded(kPackedConv, inferPackedConv)
      .attach(convAttributes("channels", kInterleave, kRoundsLeft, kSmallPairs));
  define(registry, kWinogradConv, 4, inferWinogradConv)
      .attach(convAttributes("channels", "sparse"));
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

Packing Packing::of(const Operation& op) {
  const Type& packed = op.operand(1)->type;
  const int64_t interleave = op.attributes.contains(kInterleave) ? op.attr(kInterleave).asInt() : 1;
  const auto isPowerOfTwoUpTo = [](int64_t value, int64_t most) {
    return value <= most && value > 0 && std::has_single_bit(static_cast<uint64_t>(value));
  };
  if (!isPowerOfTwoUpTo(interleave, PackedLayout::kLargestInterleave)) {
    fail("the interleave is {}, but must be a power of two up to {}", interleave,
         PackedLayout::kLargestInterleave);
  }
  const int64_t group = packed.shape.back().constant().value_or(0);
  if (!isPowerOfTwoUpTo(group, PackedLayout::kWidestPanel * interleave) ||
      group < PackedLayout::kNarrowestPanel * interleave) {
    fail("{} is not packed in panels whose width is a power of two from {} to {}", packed.str(),
         PackedLayout::kNarrowestPanel, PackedLayout::kWidestPanel);
  }
  hasSmallPairs(op);
  // Any depth but one that the last group of rows ends in is an error, which shape inference finds.
  const DimExpr rows = packed.shape[packed.rank() - 2] * interleave;
  const Dims& left = op.operand(0)->type.shape;
  const DimExpr given =
      op.is(kPackedMatmul) ? left.back() : floorDiv(left[1], ConvGeometry::of(op).groups);
  const bool isPadded = given.constant() && ceilDiv(given, interleave) * interleave == rows;
  return {{group / interleave, interleave}, op.attr("channels").asDim(), isPadded ? given : rows};
}

bool hasSmallPairs(const Operation& packed) {
  return packed.attributes.contains(kSmallPairs) && packed.attr(kSmallPairs).asBool();
}

void promiseSmallPairs(Operation& packed) { packed.attributes.insert_or_assign(kSmallPairs, true); }

ContractionTypes typesOf(const Operation& contraction) {
  return {contraction.operand(0)->type.dtype, contraction.operand(1)->type.dtype,
          contraction.result()->type.dtype};
}

Factors factorsOf(const Operation& contraction, Builder& builder) {
  Factors factors = {builder(contraction.operand(0)), builder(contraction.operand(1)),
                     typesOf(contraction).accumulator};
  if (Value* padding = paddingOf(contraction)) factors.padding = builder(padding);
  return factors;
}

Value* paddingOf(const Operation& contraction) {
  return isConvolution(contraction) && contraction.operands().size() == 3 ? contraction.operand(2)
                                                                          : nullptr;
}

bool convertsExactly(DType from, DType to) {
  if (from == to) return true;
  if (!isComputable(from) || !isComputable(to) || from == DType::Bool || to == DType::Bool) {
    return false;
  }
  if (isFloat(from)) return isFloat(to) && sizeOf(to) > sizeOf(from);
  return isSigned(to) && precisionBits(to) >= precisionBits(from);
}

Tensor matmul(const Factors& factors) { return createContraction(kMatmul, factors, {}); }

Tensor conv(const Factors& factors, const ConvGeometry& geometry) {
  return createContraction(kConv, factors, geometry.attributes());
}

Tensor convTranspose(const Factors& factors, const ConvGeometry& geometry) {
  return createContraction(kConvTranspose, factors, geometry.attributes());
}

Tensor withFactors(const Operation& contraction, Tensor left, Tensor right) {
  const Tensor result =
      createContraction(contraction.name(), {left, right, typesOf(contraction).accumulator},
                        contraction.attributes, std::span(contraction.operands()).subspan(2));
  result.value()->definingOp()->location = contraction.location;
  return result;
}

Tensor packedMatmul(const Factors& factors, const PackedLayout& layout, DimExpr channels) {
  return createContraction(kPackedMatmul, factors, withPacking({}, layout, channels));
}

Tensor packedConv(const Factors& factors, const ConvGeometry& geometry, const PackedLayout& layout,
                  DimExpr channels) {
  return createContraction(kPackedConv, factors,
                           withPacking(geometry.attributes(), layout, channels));
}

bool roundsLeft(const Operation& op) {
  return op.attributes.contains(kRoundsLeft) && op.attr(kRoundsLeft).asBool();
}

Tensor withRoundedFactors(const Operation& contraction, Tensor right, const PackedLayout& layout) {
  Attributes attributes = contraction.attributes;
  attributes.insert_or_assign(kInterleave, layout.interleave);
  attributes.insert_or_assign(kRoundsLeft, true);
  const Factors factors = {right.builder()(contraction.operand(0)), right, DType::Float32};
  const Tensor result = createContraction(contraction.name(), factors, std::move(attributes));
  result.value()->definingOp()->location = contraction.location;
  return result;
}

Tensor depthwiseConv(const Factors& factors, const ConvGeometry& geometry) {
  return createContraction(kDepthwiseConv, factors, geometry.attributes());
}

Tensor winogradConv(const Operation& conv, Tensor filter, Tensor planes, Tensor scales,
                    bool isSparse) {
  Builder& builder = planes.builder();
  Attributes attributes = conv.attributes;
  attributes.erase(kAccumulator);
  attributes.emplace("sparse", isSparse);
  return builder.create(kWinogradConv, {builder(conv.operand(0)), filter, planes, scales},
                        attributes);
}

bool hasSparseInput(const Operation& winograd) { return winograd.attr("sparse").asBool(); }

bool isConvolution(const Operation& op) {
  return op.is(kConv) || op.is(kConvTranspose) || op.is(kPackedConv) || op.is(kDepthwiseConv) ||
         op.is(kWinogradConv);
}

bool isPackedContraction(const Operation& op) {
  return op.is(kPackedMatmul) || op.is(kPackedConv) || op.is(kDepthwiseConv) ||
         op.is(kWinogradConv) || op.is(kGroupedMatmul);
}

bool isContraction(const Operation& op) {
  return op.is(kMatmul) || op.is(kPackedMatmul) || op.is(kGroupedMatmul) || isConvolution(op);
}

}  // namespace pirc::prim
