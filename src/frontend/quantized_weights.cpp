#include "frontend/quantized_weights.h"

#include <cstring>

#include "ops/builtin.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc {
namespace {

constexpr const char* kLevelScales = "level_scales";
constexpr const char* kLevelAxis = "level_axis";

bool dequantizes(const Operation& op, const Value* levels) {
  constexpr std::string_view kOps[] = {"pd_op.dequantize_linear", "pd_op.fake_dequantize_max_abs",
                                       "pd_op.fake_channel_wise_dequantize_max_abs"};
  return contains(kOps, op.name()) && op.operand(0) == levels;
}

bool isDequantized(const Value* value) {
  return std::ranges::any_of(value->users(),
                             [&](const Operation* user) { return dequantizes(*user, value); });
}

// Either the weight is dequantised, or the result of the layer that uses it.
bool isTakenForLevels(const Value* weight) {
  const auto isFrozenLayer = [&](const Operation* user) {
    return user->operand(1) == weight && !user->results().empty() && isDequantized(user->result());
  };
  return weight->type.rank() > 1 &&
         (isDequantized(weight) || std::ranges::any_of(weight->users(), isFrozenLayer));
}

// None unless int8 holds every element.
std::optional<Literal> asInt8(const Literal& floats) {
  std::string levels(floats.count(), '\0');
  const char* next = floats.bytes().data();
  for (char& level : levels) {
    float x = 0;
    std::memcpy(&x, std::exchange(next, next + sizeof x), sizeof x);
    if (!(x >= INT8_MIN && x <= INT8_MAX) || static_cast<int8_t>(x) != x) return std::nullopt;
    level = static_cast<char>(static_cast<int8_t>(x));
  }
  return Literal(DType::Int8, floats.shape(), std::move(levels));
}

// The scale that an op quantises its first operand by, if that is one learned number.
const Literal* activationScale(const Operation& op) {
  const bool quantizes =
      op.name().starts_with("pd_op.fake_quantize_") || op.is("pd_op.quantize_linear");
  const Operation* scale =
      quantizes && op.operand(1) != nullptr ? definedBy(op.operand(1), prim::kConstant) : nullptr;
  if (scale == nullptr || !prim::isLearned(*scale) || scale->result()->type.count() != 1) {
    return nullptr;
  }
  return &prim::constantValue(*scale);
}

}  // namespace

std::optional<NotedScales> NotedScales::of(const Operation& parameter) {
  if (parameter.findAttr(kLevelScales) == nullptr) return std::nullopt;
  NotedScales noted = {parameter.attr(kLevelScales).asReals(), parameter.attr(kLevelAxis).asInt()};
  const Type& type = parameter.result()->type;
  noted.axis = normalizeAxis(noted.axis, type.rank());
  if (noted.scales.size() != 1 && type.shape[noted.axis] != std::ssize(noted.scales)) {
    fail("the weight {} is {}, but has {}", inQuotes(ParameterSpec::of(parameter).name), type.str(),
         counted(noted.scales.size(), "scale"));
  }
  return noted;
}

void NotedScales::attachTo(Operation& parameter) const {
  parameter.attributes.insert_or_assign(kLevelScales, scales);
  parameter.attributes.insert_or_assign(kLevelAxis, axis);
  of(parameter);
}

bool mayHoldLevels(const Operation& parameter) {
  const Value* weight = parameter.result();
  return isFloat(weight->type.dtype) && !ParameterSpec::of(parameter).isOverwritten &&
         (NotedScales::of(parameter) || isDequantized(weight) || isTakenForLevels(weight) ||
          weight->users().empty());
}

Tensor weightFrom(Builder& builder, const Operation& parameter, const Literal& stored) {
  const DType declared = parameter.result()->type.dtype;
  if (stored.dtype() == declared) {
    const bool looks = declared == DType::Float32 && isTakenForLevels(parameter.result());
    const std::optional<Literal> levels = looks ? asInt8(stored) : std::nullopt;
    return prim::cast(prim::learned(builder, levels.value_or(stored)), declared);
  }
  const Tensor levels = prim::cast(prim::learned(builder, stored), declared);
  // The same tool also saves a twin of the program, whose floats are already scaled.
  const std::optional<NotedScales> noted = NotedScales::of(parameter);
  if (!noted) return levels;
  const Tensor scales = prim::learned(
      builder, Literal::ofReals(declared, {std::ssize(noted->scales)}, noted->scales));
  return prim::apply(ScalarOp::Mul, {levels, prim::alongAxis(scales, noted->axis, levels.rank())});
}

void shareEqualScales(Program& program) {
  std::unordered_map<const Value*, std::vector<const Operation*>> quantizers;
  walk(program.body(), [&](Operation& op) {
    const Literal* scale = activationScale(op);
    if (scale == nullptr) return;
    std::vector<const Operation*>& earlier = quantizers[op.operand(0)];
    const auto twin = std::ranges::find_if(earlier, [&](const Operation* other) {
      return &other->block() == &op.block() && *activationScale(*other) == *scale;
    });
    if (twin == earlier.end()) return earlier.push_back(&op);
    op.setOperand(1, (*twin)->operand(1));
  });
}

}  // namespace pirc
