#include <unordered_set>
#include <utility>

#include "ir/lexer.h"
#include "ir/text.h"
#include "support/text.h"

namespace pirc {
namespace {

std::string wordOrString(std::string_view text) {
  return isWord(text) ? std::string(text) : inQuotes(text);
}

std::string typeText(const Type& type) {
  if (type.isList()) return fmt::format("list<{}>", join(type.elements, ", ", typeText));
  std::string text = type.str();
  if (!type.layout.empty()) text += " layout" + listText(type.layout);
  if (type.data) text += " data" + str(*type.data);
  return text;
}

std::string locationText(const Location& location) {
  return fmt::format("loc({}, {}{})", inQuotes(location.place), inQuotes(location.opType),
                     location.label.empty() ? "" : ", " + inQuotes(location.label));
}

// Text that outgrew its memory would hold the weights three times while it moved.
size_t roomFor(const Program& program) {
  constexpr size_t kLongLine = 512;
  size_t bytes = 0;
  walk(program.body(), [&](const Operation& op) {
    bytes += kLongLine;
    for (const auto& [name, value] : op.attributes) {
      if (value.is<Literal>()) bytes += 2 * value.asLiteral().bytes().size();
    }
  });
  return bytes;
}

class Printer {
 public:
  std::string print(const Program& program) {
    text_.reserve(roomFor(program));
    text_ += fmt::format("pir {}\nsource {}\n", kTextVersion, inQuotes(program.sourceName));
    for (const SymbolInfo& info : program.shapes.symbols()) {
      text_ += fmt::format("symbol {} {}", info.symbol.name(), nameOf(info.origin));
      if (info.derivation) {
        const auto& [size, scale] = *info.derivation;
        text_ += fmt::format("({}, {}{})", size.str(), realText(scale.value()), scale.typeSuffix());
      }
      text_ += info.source.empty() ? "\n" : fmt::format(" for {}\n", inQuotes(info.source));
    }
    for (const Rule& rule : program.shapes.rules()) {
      text_ += fmt::format("require ({}) for {}\n", rule.condition.str(), inQuotes(rule.source));
    }
    std::vector<std::string> inputs;
    for (size_t i = 0; i < program.inputs().size(); ++i) {
      const Value* input = program.inputs()[i];
      inputs.push_back(
          argumentText(input, Type::tensor(input->type.dtype, program.declaredInputShapes[i])));
    }
    text_ += fmt::format("program({}) ", join(inputs, ", "));
    printOps(program.body(), 0);
    text_ += '\n';
    return std::move(text_);
  }

 private:
  std::string define(const Value* value) {
    const bool named = !value->name.empty() && takenNames_.insert(value->name).second;
    return spellings_[value] =
               named ? spellValueName(value->name) : fmt::format("%_{}", anonymousCount_++);
  }

  std::string argumentText(const Value* argument, const Type& type) {
    return fmt::format("{}: {}", define(argument), typeText(type));
  }

  void printOps(const Block& block, int depth) {
    text_ += "{\n";
    for (const Operation& op : block) printOp(op, depth + 1);
    text_.append(size_t{2} * depth, ' ') += '}';
  }

  void printOp(const Operation& op, int depth) {
    text_.append(size_t{2} * depth, ' ');
    if (!op.results().empty()) {
      text_ += join(op.results(), ", ", [&](const Value* v) { return define(v); }) + " = ";
    }
    const auto operandText = [&](const Value* v) { return v ? spellings_.at(v) : "none"; };
    text_ += fmt::format("{}({})", wordOrString(op.name()), join(op.operands(), ", ", operandText));
    for (std::string_view lead = " {"; const auto& [name, value] : op.attributes) {
      text_.append(std::exchange(lead, ", ")).append(wordOrString(name)).append(" = ");
      text_ += value.str();
    }
    if (!op.attributes.empty()) text_ += '}';
    if (!op.results().empty()) {
      text_ += " : " + join(op.results(), ", ", [](const Value* v) { return typeText(v->type); });
    }
    text_ += " " + locationText(op.location);
    for (const Region& region : op.regions) {
      text_ += " region";
      for (const Block& block : region) {
        const auto argument = [&](const Value* v) { return argumentText(v, v->type); };
        text_ += fmt::format(" block({}) ", join(block.arguments(), ", ", argument));
        printOps(block, depth);
      }
    }
    text_ += '\n';
  }

  std::string text_;
  std::unordered_map<const Value*, std::string> spellings_;
  std::unordered_set<std::string> takenNames_;
  int anonymousCount_ = 0;
};

}  // namespace

std::string_view nameOf(SymbolOrigin origin) {
  switch (origin) {
    case SymbolOrigin::Input: return "input";
    case SymbolOrigin::Derived: return "derived";
    case SymbolOrigin::Data: return "data";
    case SymbolOrigin::Unknown: return "unknown";
  }
  bug("unknown origin");
}

std::string printProgram(const Program& program) { return Printer().print(program); }

}  // namespace pirc
