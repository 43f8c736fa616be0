#include "ops/prim/groups.h"

#include "ops/composite.h"
#include "ops/contractions.h"
#include "ops/prim/define.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace pirc::prim {
namespace {

constexpr const char* kLevels = "levels";
constexpr int64_t kCodesOfFourBits = 16;

void expectGroups(const GroupFormat& format, const Type& codes, const Type& scales) {
  if (codes.dtype != (format.bits() == 8 ? DType::Int8 : DType::UInt8)) {
    fail("the codes are {}, but must be int8, or uint8 with `{}`", nameOf(codes.dtype), kLevels);
  }
  if (!convertsExactly(scales.dtype, DType::Float32) || !isFloat(scales.dtype)) {
    fail("the scales are {}, but must be float16, bfloat16 or float32", nameOf(scales.dtype));
  }
  if (codes.shape[1] != format.groups()) {
    fail("a depth of {} takes {} of {}, but the codes are {}", format.depth,
         counted(format.groups(), "group"), format.size, codes.str());
  }
}

// Widening comes first, so that nothing here is folded.
Tensor levelsOfNibbles(Tensor codes, const Ints& levels) {
  Builder& builder = codes.builder();
  const Tensor bytes = reshape(codes, {codes.dim(0), codes.dim(1), 1, codes.dim(2)});
  const Tensor shifted =
      apply(ScalarOp::ShiftRight, {cast(bytes, DType::Int64), iotaAlong(builder, 2, 2, 4) * 4});
  const Tensor nibbles = apply(ScalarOp::And, {shifted, kCodesOfFourBits - 1});
  const Tensor table =
      constant(builder, Literal::ofReals(DType::Float32, {kCodesOfFourBits},
                                         std::vector<double>(levels.begin(), levels.end())));
  return reshape(gather(table, reshape(nibbles, {nibbles.type().count()}), 0),
                 {codes.dim(0), codes.dim(1), 2 * codes.dim(2)});
}

Tensor decomposeGroups(const Operation& op, Builder& builder) {
  if (op.operands().size() != 2 || op.operand(0)->type.rank() != 3 ||
      op.operand(1)->type.rank() != 2) {
    fail("takes codes of rank 3 and scales of rank 2");
  }
  const Tensor codes = builder(op.operand(0)), scales = builder(op.operand(1));
  const GroupFormat format = GroupFormat::of(op);
  expectGroups(format, codes.type(), scales.type());
  const Dims groups = builder.rules().unify({codes.dim(0), codes.dim(1)}, scales.shape(),
                                            "the groups of the codes and of the scales");
  const Tensor levels =
      format.bits() == 8 ? cast(codes, DType::Float32) : levelsOfNibbles(codes, format.levels);
  const Tensor elements = levels * cast(reshape(scales, {groups[0], groups[1], 1}), DType::Float32);
  return slice(reshape(elements, {groups[0], groups[1] * format.size}), 1, 0, format.depth);
}

Type inferGroupedMatmul(const Operation& op, const ShapeRules&) {
  const Type& x = op.operand(0)->type;
  const Type& codes = op.operand(1)->type;
  const Type& scales = op.operand(2)->type;
  if (x.rank() < 2 || !isFloat(x.dtype) || !convertsExactly(x.dtype, DType::Float32)) {
    fail("cannot multiply {}", x.str());
  }
  if (op.attributes.contains(kAccumulatorAttribute) &&
      op.attr(kAccumulatorAttribute).asDType() != DType::Float32) {
    fail("the accumulator must be float32");
  }
  const std::optional<Ints> shape = constantsOf(codes.shape);
  const int64_t channels = op.attr("channels").asInt();
  if (!shape || shape->size() != 5 || (*shape)[4] != GroupFormat::kWordBytes || (*shape)[3] < 1 ||
      channels < 1 || (*shape)[0] != (channels - 1) / (*shape)[3] + 1 ||
      scales.shape != Dims{codes.shape[0], codes.shape[1], codes.shape[3]}) {
    fail("{} and {} do not pack {} channels", codes.str(), scales.str(), channels);
  }
  const GroupFormat format = GroupFormat::of(op);
  expectGroups(format, codes, scales);
  if (x.shape.back() != format.depth || format.depth > GroupFormat::kMostDepth) {
    fail("the depth of {} must be {}, and at most {}", x.str(), format.depth,
         GroupFormat::kMostDepth);
  }
  Dims result = x.shape;
  result.back() = channels;
  return Type::tensor(DType::Float32, result);
}

Attributes attributesOf(const GroupFormat& format) {
  Attributes attributes = {{"depth", format.depth}};
  if (format.bits() == 4) attributes.emplace(kLevels, format.levels);
  return attributes;
}

}  // namespace

GroupFormat GroupFormat::of(const Operation& op) {
  GroupFormat format = {op.attr("depth").asInt()};
  if (format.depth < 1 || format.depth > kMaxDimension) fail("the depth is {}", format.depth);
  if (op.attributes.contains(kLevels)) {
    format.levels = op.attr(kLevels).asInts();
    const auto fits = [](int64_t level) {
      return -kLargestLevel <= level && level <= kLargestLevel;
    };
    if (std::ssize(format.levels) != kCodesOfFourBits ||
        !std::ranges::all_of(format.levels, fits)) {
      fail("`{}` must be {} integers from -{} to {}", kLevels, kCodesOfFourBits, kLargestLevel,
           kLargestLevel);
    }
  }
  const DimExpr bytes = op.is(kGroupedMatmul) ? op.operand(1)->type.shape[2] * kWordBytes
                                              : op.operand(0)->type.shape[2];
  const DimExpr size = bytes * (8 / format.bits());
  if (size != 32 && size != 64 && size != 128) {
    fail("a group has {} elements, but must have 32, 64 or 128", size.str());
  }
  format.size = *size.constant();
  return format;
}

Tensor dequantizeGroups(Tensor codes, Tensor scales, const GroupFormat& format) {
  return codes.builder().create(kDequantizeGroups, {codes, scales}, attributesOf(format));
}

Tensor groupedMatmul(Tensor x, Tensor codes, Tensor scales, const GroupFormat& format,
                     int64_t channels) {
  Attributes attributes = attributesOf(format);
  attributes.emplace("channels", channels);
  return x.builder().create(kGroupedMatmul, {x, codes, scales}, std::move(attributes));
}

int64_t panelWidthOf(const Operation& groupedMatmul) {
  return *groupedMatmul.operand(1)->type.shape[3].constant();
}

void defineGroups(OpRegistry& registry) {
  defineComposite(registry, kDequantizeGroups, decomposeGroups,
                  {[](const Operation& op) { return op.result()->type.count(); }})
      .attach(AttributeNames("depth", kLevels));
  define(registry, kGroupedMatmul, 3, inferGroupedMatmul)
      .attach(AttributeNames("depth", kLevels, "channels", kAccumulatorAttribute));
}

}  // namespace pirc::prim
