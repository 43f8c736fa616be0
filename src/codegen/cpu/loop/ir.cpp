#include "codegen/cpu/loop/ir.h"

#include <fmt/format.h>

#include <array>
#include <bit>

namespace pirc::loop {
namespace {

constexpr std::array kOpcodeNames = {
    "argument", "first_task", "end_task", "constant", "apply",   "dot",   "matrix_dot",
    "quotient", "within",     "offset",   "zeros",    "scratch", "splat", "pack",
    "extract",  "shuffle",    "lookup",   "pin",      "load",    "store", "prefetch",
    "require",  "variable",   "get",      "set",      "loop",    "if"};
static_assert(kOpcodeNames.size() == static_cast<size_t>(Opcode::If) + 1);

bool givesValue(Opcode opcode) {
  return opcode != Opcode::Store && opcode != Opcode::Prefetch && opcode != Opcode::Require &&
         opcode != Opcode::Set && opcode != Opcode::If;
}

std::string typeText(ValueType type) {
  if (type.isPointer) return "pointer";
  const std::string_view element = nameOf(type.dtype);
  return type.lanes == 1 ? std::string(element) : fmt::format("{}x{}", element, type.lanes);
}

void print(const Kernel& kernel, const std::vector<Ref>& block, size_t depth, std::string& text) {
  const std::string indent(2 * depth, ' ');
  const auto out = std::back_inserter(text);
  for (const Ref ref : block) {
    const Instruction& instruction = kernel.instructions[ref];
    text += indent;
    if (givesValue(instruction.opcode)) {
      fmt::format_to(out, "%{}: {} = ", ref, typeText(instruction.type));
    }
    text += instruction.opcode == Opcode::Apply
                ? infoOf(instruction.scalarOp).name
                : kOpcodeNames[static_cast<size_t>(instruction.opcode)];
    for (const Ref operand : instruction.operands) fmt::format_to(out, " %{}", operand);
    for (const int pick : instruction.picks) fmt::format_to(out, " {}", pick);
    if (instruction.opcode == Opcode::Constant && isFloat(instruction.type.dtype)) {
      fmt::format_to(out, " {}", std::bit_cast<double>(instruction.immediate));
    } else if (instruction.immediate != 0 || instruction.operands.empty()) {
      fmt::format_to(out, " {}", instruction.immediate);
    }
    if (instruction.opcode == Opcode::Loop || instruction.opcode == Opcode::If) {
      text += " {\n";
      print(kernel, instruction.body, depth + 1, text);
      if (!instruction.otherwise.empty()) text += indent + "} else {\n";
      print(kernel, instruction.otherwise, depth + 1, text);
      text += indent + "}";
    }
    text += '\n';
  }
}

}  // namespace

std::string Kernel::str() const {
  std::string text;
  print(*this, body, 1, text);
  return text;
}

}  // namespace pirc::loop
