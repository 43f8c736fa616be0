#include "codegen/cuda/syntax.h"

#include <cmath>
#include <limits>

#include "support/error.h"
#include "support/text.h"

namespace pirc::cuda {
namespace {

std::string_view infixOperator(ScalarOp op, DType dtype) {
  switch (op) {
    case ScalarOp::Add: return isFloat(dtype) ? "+" : "";
    case ScalarOp::Sub: return isFloat(dtype) ? "-" : "";
    case ScalarOp::Mul: return isFloat(dtype) ? "*" : "";
    case ScalarOp::Div: return isFloat(dtype) ? "/" : "";
    case ScalarOp::Equal: return "==";
    case ScalarOp::NotEqual: return "!=";
    case ScalarOp::Less: return "<";
    case ScalarOp::LessEqual: return "<=";
    case ScalarOp::And: return "&";
    case ScalarOp::Or: return "|";
    case ScalarOp::Xor: return "^";
    default: return "";
  }
}

std::string functionName(ScalarOp op, DType dtype) {
  const std::string_view suffix = dtype == DType::Float64 ? "" : "f";
  switch (op) {
    case ScalarOp::Add: return "plus";
    case ScalarOp::Sub: return "minus";
    case ScalarOp::Mul: return "times";
    case ScalarOp::Div: return "divide";
    case ScalarOp::FloorDiv: return "floorDivide";
    case ScalarOp::Max: return "maximum";
    case ScalarOp::Min: return "minimum";
    case ScalarOp::ShiftLeft: return "shiftLeft";
    case ScalarOp::ShiftRight: return "shiftRight";
    case ScalarOp::MulAdd: return "multiplyAdd";
    case ScalarOp::Abs: return isFloat(dtype) ? fmt::format("fabs{}", suffix) : "absolute";
    default: return fmt::format("{}{}", infoOf(op).name, suffix);
  }
}

std::string castText(DType from, DType to, const std::string& value) {
  if (to == DType::Bool) return value + " != 0";
  if (isHalf(to)) return fmt::format("widen(narrow<{}>({}))", storedType(to), value);
  if (isFloat(from) && !isFloat(to)) return fmt::format("truncate<{}>({})", storedType(to), value);
  return fmt::format("{}({})", computedType(to), value);
}

}  // namespace

std::string_view storedType(DType dtype) {
  switch (dtype) {
    case DType::Bool: return "Bool";
    case DType::Int8: return "int8_t";
    case DType::UInt8: return "uint8_t";
    case DType::Int16: return "int16_t";
    case DType::Int32: return "int";
    case DType::Int64: return "int64_t";
    case DType::Float16: return "Half";
    case DType::BFloat16: return "BFloat";
    case DType::Float32: return "float";
    case DType::Float64: return "double";
    default: bug("a kernel computes in a type that is only named");
  }
}

std::string_view computedType(DType dtype) {
  if (dtype == DType::Bool) return "bool";
  return isHalf(dtype) ? "float" : storedType(dtype);
}

std::string_view coresName(Precision precision) {
  return precision == Precision::Tf32   ? "Tf32Cores"
         : precision == Precision::Fp16 ? "Fp16Cores"
                                        : "Bf16Cores";
}

std::string integerText(int64_t value) {
  if (value == std::numeric_limits<int64_t>::min()) return "Max<int64_t>::identity()";
  const bool isInt = std::abs(value) <= std::numeric_limits<int32_t>::max();
  return fmt::format("{}{}", value, isInt ? "" : "LL");
}

std::string realLiteral(DType dtype, double value) {
  if (!std::isfinite(value)) {
    const char* text = std::isnan(value) ? "notANumber()"
                       : value > 0       ? "infinity()"
                                         : "-infinity()";
    return dtype == DType::Float64 ? fmt::format("double({})", text) : text;
  }
  const bool isDouble = dtype == DType::Float64;
  std::string text = isDouble ? fmt::to_string(value) : fmt::to_string(static_cast<float>(value));
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return isDouble ? text : text + "f";
}

std::string applyText(ScalarOp op, DType from, DType to, std::span<const std::string> operands) {
  if (op == ScalarOp::Cast) return castText(from, to, operands[0]);
  if (op == ScalarOp::Bitcast) return fmt::format("bitCast<{}>({})", storedType(to), operands[0]);
  if (op == ScalarOp::Quantize) {
    const auto [lowest, highest] = levelsOf(to);
    return fmt::format("{}(int(rintf(fminf(fmaxf({}, {}.f), {}.f))))", storedType(to), operands[0],
                       lowest, highest);
  }
  if (op == ScalarOp::Select) {
    return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
  }
  if (const std::string_view sign = infixOperator(op, from); !sign.empty()) {
    return fmt::format("{} {} {}", operands[0], sign, operands[1]);
  }
  return fmt::format("{}({})", functionName(op, from), join(operands, ", "));
}

std::string combinerText(ScalarOp op, DType dtype) {
  const char* name = op == ScalarOp::Add   ? "Sum"
                     : op == ScalarOp::Mul ? "Product"
                     : op == ScalarOp::Max ? "Max"
                                           : "Min";
  return fmt::format("{}<{}>", name, computedType(dtype));
}

}  // namespace pirc::cuda
