#include "codegen/host/header.h"

#include <set>

#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/Unicode.h>

#include "ops/cache.h"
#include "ops/state.h"
#include "support/text.h"

namespace pirc {
namespace {

bool isDigit(char32_t c) { return c >= '0' && c <= '9'; }
bool isLetter(char32_t c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool isRuntimeName(std::string_view name) { return name == "pirc" || name.starts_with("pirc_"); }

struct Character {
  std::string_view bytes;
  char32_t code;  // 0 for a byte that is not UTF-8
};

std::vector<Character> charactersOf(std::string_view text) {
  std::vector<Character> characters;
  while (!text.empty()) {
    const auto* const begin = reinterpret_cast<const llvm::UTF8*>(text.data());
    const llvm::UTF8* next = begin;
    llvm::UTF32 code = 0;
    const bool valid = llvm::convertUTF8Sequence(&next, begin + text.size(), &code,
                                                 llvm::strictConversion) == llvm::conversionOK;
    characters.push_back({text.substr(0, valid ? next - begin : 1), valid ? code : 0});
    text.remove_prefix(characters.back().bytes.size());
  }
  return characters;
}

// Escapes what could end the comment or the line, or would make a compiler warn: `/*`, `*/`,
// trigraphs, backslashes, and characters that do not print.
std::string commentText(std::string_view text) {
  std::string result;
  char32_t previous = 0;
  for (const auto& [bytes, code] : charactersOf(text)) {
    const bool pairs = (previous == '/' && code == '*') || (previous == '*' && code == '/') ||
                       (previous == '?' && code == '?');
    if (!pairs && code != '\\' && llvm::sys::unicode::isPrintable(static_cast<int>(code))) {
      result += bytes;
    } else {
      for (const unsigned char byte : bytes) result += fmt::format("\\x{:02x}", byte);
    }
    previous = code;
  }
  return result;
}

using Lines = std::vector<std::string>;

std::string section(std::string_view title, const Lines& lines) {
  if (lines.empty()) return "";
  return fmt::format(" *\n * {}\n{}", title, join(lines, "", [](const std::string& line) {
                       return fmt::format(" *   {}\n", commentText(line));
                     }));
}

std::string tensorLine(size_t index, std::string_view name, DType dtype, const Dims& shape) {
  return fmt::format("{}  \"{}\"  {}", index, name, Type::tensor(dtype, shape).str());
}

std::string interfaceText(const Program& program) {
  Lines inputs, outputs, state, derived, late, rules;
  for (size_t i = 0; i < program.inputs().size(); ++i) {
    const Value& input = *program.inputs()[i];
    inputs.push_back(tensorLine(i, input.name, input.type.dtype, program.declaredInputShapes[i]));
  }
  for (size_t i = 0; i < program.outputs().size(); ++i) {
    const Type& type = program.outputs()[i]->type;
    outputs.push_back(tensorLine(i, program.outputName(i), type.dtype, type.shape));
  }
  for (const StateSlot& slot : stateOf(program)) {
    const Type type = declaredType(slot, program.shapes);
    state.push_back(tensorLine(state.size(), slot.name, type.dtype, type.shape));
  }
  std::set<std::string> capacities;
  walk(program.body(), [&](const Operation& op) {
    if (isCacheOp(op)) capacities.insert(CacheSpec::of(op).capacity.name());
  });
  for (const SymbolInfo& info : program.shapes.symbols()) {
    if (info.origin == SymbolOrigin::Data && !capacities.contains(info.symbol.name())) {
      late.push_back(fmt::format("{}    from {}", info.symbol.name(), info.source));
    }
    if (!info.derivation) continue;
    derived.push_back(fmt::format("{} = ({}) * {}, in {} and truncated", info.symbol.name(),
                                  info.derivation->size.str(), info.derivation->scale.str(),
                                  nameOf(info.derivation->scale.dtype())));
  }
  for (const Rule& rule : program.shapes.rules()) {
    rules.push_back(fmt::format("{}    for {}", rule.condition.str(), rule.source));
  }
  return section("Inputs", inputs) + section("Outputs", outputs) +
         section("State, which a context keeps from run to run", state) +
         section("Derived sizes", derived) +
         section("Sizes that depend on data, known only after a run", late) +
         section("Rules, in Python's notation, which every call checks", rules);
}

}  // namespace

std::string modelNameFrom(std::string_view text) {
  std::string name;
  for (const auto& [bytes, code] : charactersOf(text)) {
    if (isLetter(code) || isDigit(code)) {
      name += bytes;
    } else if (code > 0x7f) {
      name += fmt::format("u{:04x}", static_cast<uint32_t>(code));
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  if (name.empty()) return "model";
  return isDigit(name.front()) || isRuntimeName(name) ? "model_" + name : name;
}

void checkModelName(std::string_view name) {
  const auto isAllowed = [](char c) { return isLetter(c) || isDigit(c) || c == '_'; };
  if (name.empty() || !isLetter(name.front()) || !std::ranges::all_of(name, isAllowed)) {
    throw UsageError(fmt::format(
        "--name {}: a name is an ASCII letter, then letters, digits and underscores, such as {}",
        inQuotes(name), modelNameFrom(name)));
  }
  if (isRuntimeName(name)) {
    throw UsageError(fmt::format("--name {}: the prefix pirc is the runtime's", inQuotes(name)));
  }
}

std::string generateHeader(const Program& program, const std::string& modelName) {
  return fmt::format(
      R"({signature}{source}". Do not edit.
{interface} */
#ifndef PIRC_MODEL_{name}_H
#define PIRC_MODEL_{name}_H

#include <pirc/runtime.h>

#ifdef __cplusplus
extern "C" {{
#endif

enum {{ {name}_input_count = {inputs}, {name}_output_count = {outputs} }};

/* The model, for pirc_context_create. */
const pirc_model* {name}_model(void);

#ifdef __cplusplus
}}
#endif

#endif
)",
      fmt::arg("signature", kHeaderSignature), fmt::arg("source", commentText(program.sourceName)),
      fmt::arg("interface", interfaceText(program)), fmt::arg("name", modelName),
      fmt::arg("inputs", program.inputs().size()), fmt::arg("outputs", program.outputs().size()));
}

}  // namespace pirc
