#include "ops/prim/round_to_levels.h"

#include "ops/composite.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::prim {
namespace {

Tensor decomposeRounding(const Operation& op, Builder& builder) {
  if (op.operands().size() != 1 || op.operand(0)->type.dtype != DType::Float32) {
    fail("takes one float32 tensor");
  }
  const auto [levels, ties] = RoundingSpec::of(op);
  const Tensor bounded = clamp(builder(op.operand(0)), levels.lowest, levels.highest);
  return apply(ScalarOp::RoundEven, {breakTies(bounded, ties)});
}

bool isOne(const Value* value) {
  if (const Operation* spread = definedBy(value, kBroadcast)) return isOne(spread->operand(0));
  return value->type.data == Dims{1};
}

}  // namespace

RoundingSpec RoundingSpec::of(const Operation& op) {
  const int64_t lowest = op.attr("lowest").asInt();
  const int64_t highest = op.attr("highest").asInt();
  if (lowest < INT8_MIN || lowest > highest || highest > INT8_MAX) {
    fail("the levels from {} to {} are not a range of int8", lowest, highest);
  }
  return {{static_cast<int>(lowest), static_cast<int>(highest)},
          op.attr("ties_away").asBool() ? Ties::AwayFromZero : Ties::ToEven};
}

Tensor roundToLevels(Tensor x, const RoundingSpec& spec) {
  return x.builder().create(kRoundToLevels, {x},
                            {{"lowest", spec.levels.lowest},
                             {"highest", spec.levels.highest},
                             {"ties_away", spec.ties == Ties::AwayFromZero}});
}

void defineRoundToLevels(OpRegistry& registry) {
  defineComposite(registry, kRoundToLevels, decomposeRounding,
                  {[](const Operation& op) { return op.result()->type.count(); }})
      .attach(AttributeNames("lowest", "highest", "ties_away"));
}

Tensor breakTies(Tensor x, Ties ties) {
  if (ties == Ties::ToEven) return x;
  return bitcast(apply(ScalarOp::Or, {bitcast(x, DType::Int32), 1}), DType::Float32);
}

std::optional<Quantization> Quantization::of(const Operation* op) {
  if (scalarOpOf(op) != ScalarOp::Quantize) return std::nullopt;
  const auto before = [](const Operation* later, ScalarOp wanted) -> const Operation* {
    const Operation* earlier = later != nullptr ? later->operand(0)->definingOp() : nullptr;
    return scalarOpOf(earlier) == wanted ? earlier : nullptr;
  };
  const Operation* marking = before(before(op, ScalarOp::Bitcast), ScalarOp::Or);
  const Operation* bits = before(marking, ScalarOp::Bitcast);
  if (bits != nullptr && isOne(marking->operand(1)) &&
      bits->operand(0)->type.dtype == DType::Float32) {
    return Quantization{bits->operand(0), Ties::AwayFromZero};
  }
  return Quantization{op->operand(0), Ties::ToEven};
}

}  // namespace pirc::prim
