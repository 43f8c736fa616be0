#include "shapes/explain.h"

#include <map>
#include <set>
#include <unordered_map>

#include "ir/text.h"
#include "support/text.h"

namespace pirc {
namespace {

// One size of a tensor or, past its rank, one of its elements.
struct Slot {
  size_t tensor;  // the inputs, and then the values
  size_t index;
  auto operator<=>(const Slot&) const = default;
};

class Explainer {
 public:
  explicit Explainer(const ShapeDump& dump) : dump_(dump) {
    for (const ShapeDump::Tensor& input : dump.inputs) add(input);
    for (const ShapeDump::Result& value : dump.values) add(value);
    for (const ShapeDump::Output& output : dump.outputs) {
      positions_.emplace(output.name, positions_.at(output.value));
    }
  }

  std::string explain(const std::string& name) {
    const auto found = positions_.find(name);
    if (found == positions_.end()) {
      fail("{}: no value is called {}; 'pirc shapes' lists the values", dump_.model,
           inQuotes(name));
    }
    const size_t tensor = found->second;
    std::string text = fmt::format("{}: {}\n", name, typeText(tensors_[tensor]->type));
    for (const Slot slot : slotsOf(tensor)) {
      text += fmt::format("\n{} is {}", slotText(slot), at(slot).str());
      text += at(slot).constant() ? " for every input\n" : ":\n" + stepsText(stepsTo(slot));
    }
    return text + rulesText();
  }

 private:
  void add(const ShapeDump::Tensor& tensor) {
    positions_.emplace(tensor.name, tensors_.size());
    tensors_.push_back(&tensor);
  }

  // Null for an input.
  const ShapeDump::Result* resultAt(size_t tensor) const {
    return tensor < dump_.inputs.size() ? nullptr : &dump_.values[tensor - dump_.inputs.size()];
  }

  std::vector<Slot> slotsOf(size_t tensor) const {
    const Type& type = tensors_[tensor]->type;
    return mapTo(sequence(0, type.rank() + (type.data ? std::ssize(*type.data) : 0)),
                 [&](size_t index) { return Slot{tensor, index}; });
  }

  DimExpr at(Slot slot) const {
    const Type& type = tensors_[slot.tensor]->type;
    const size_t rank = type.shape.size();
    return slot.index < rank ? type.shape[slot.index] : (*type.data)[slot.index - rank];
  }

  std::string slotText(Slot slot) const {
    const size_t rank = tensors_[slot.tensor]->type.shape.size();
    return slot.index < rank ? fmt::format("axis {}", slot.index)
                             : fmt::format("element {}", slot.index - rank);
  }

  // With those that its derived symbols come from.
  std::set<std::string> symbolsBehind(DimExpr size) const {
    std::set<std::string> names;
    for (const DimExpr symbol : size.symbols()) {
      names.insert(symbol.name());
      const std::optional<ScaledSize>& derivation = dump_.findSymbol(symbol.name())->derivation;
      if (derivation) names.merge(symbolsBehind(derivation->size));
    }
    return names;
  }

  // Sizes are told apart by their text, since an input's symbols lack what inference has learnt.
  std::vector<Slot> sourcesOf(Slot slot) const {
    const ShapeDump::Result* value = resultAt(slot.tensor);
    if (value == nullptr) return {};
    const std::set<std::string> wanted = symbolsBehind(at(slot));
    const auto isWanted = [&](DimExpr symbol) { return wanted.contains(symbol.name()); };
    std::map<std::string, Slot> sources;
    for (const std::string& operand : value->operands) {
      for (const Slot source : slotsOf(positions_.at(operand))) {
        if (std::ranges::any_of(at(source).symbols(), isWanted)) {
          sources.emplace(at(source).str(), source);
        }
      }
    }
    if (const auto same = sources.find(at(slot).str()); same != sources.end()) {
      return {same->second};
    }
    // The size may have been carried by floats, whose contents a dump does not show.
    if (sources.empty()) return inputSlotsWith(wanted);
    return mapTo(sources, [](const auto& entry) { return entry.second; });
  }

  std::vector<Slot> inputSlotsWith(const std::set<std::string>& symbols) const {
    std::vector<Slot> slots;
    for (size_t input = 0; input < dump_.inputs.size(); ++input) {
      for (const Slot slot : slotsOf(input)) {
        if (symbols.contains(at(slot).str())) slots.push_back(slot);
      }
    }
    return slots;
  }

  // The places where the size changes, in program order, each with what it is computed from.
  std::map<Slot, std::vector<Slot>> stepsTo(Slot last) {
    std::map<Slot, std::vector<Slot>> steps;
    for (std::set<Slot> pending = {last}; !pending.empty();) {
      const Slot slot = pending.extract(std::prev(pending.end())).value();
      const std::vector<Slot> sources = sourcesOf(slot);
      if (sources.size() != 1 || at(sources[0]).str() != at(slot).str()) steps[slot] = sources;
      pending.insert(sources.begin(), sources.end());
      mentioned_.merge(symbolsBehind(at(slot)));
    }
    return steps;
  }

  std::string stepsText(const std::map<Slot, std::vector<Slot>>& steps) const {
    constexpr size_t kWidestColumn = 40;
    size_t width = 0;
    for (const auto& step : steps) width = std::max(width, at(step.first).str().size());
    return join(steps, "", [&](const auto& step) {
      return fmt::format("  {:<{}}  {}\n", at(step.first).str(), std::min(width, kWidestColumn),
                         causeText(step.first, step.second));
    });
  }

  std::string causeText(Slot slot, const std::vector<Slot>& sources) const {
    const std::string& name = tensors_[slot.tensor]->name;
    const ShapeDump::Result* value = resultAt(slot.tensor);
    if (value == nullptr) return fmt::format("{} of the input {}", slotText(slot), name);
    std::string text = fmt::format("{} of {}, by {}", slotText(slot), name, value->location.str());
    const ShapeDump::Symbol* symbol = dump_.findSymbol(at(slot).str());
    if (symbol != nullptr && symbol->derivation) {
      return fmt::format("{}, as {}", text, derivationText(*symbol->derivation));
    }
    if (symbol != nullptr && symbol->origin != SymbolOrigin::Input) {
      return text + (symbol->origin == SymbolOrigin::Data ? "; only the run can tell it"
                                                          : "; pirc has no rule for it");
    }
    return fmt::format("{}, from {}", text,
                       join(sources, " and ", [&](Slot source) { return at(source).str(); }));
  }

  std::string rulesText() const {
    const auto isMentioned = [&](DimExpr symbol) { return mentioned_.contains(symbol.name()); };
    std::string text;
    for (const Rule& rule : dump_.rules) {
      if (std::ranges::none_of(symbolsOf(rule.condition), isMentioned)) continue;
      text += fmt::format("  {}  # {}\n", rule.condition.str(), rule.source);
    }
    return text.empty() ? "" : "\nrules on these sizes:\n" + text;
  }

  const ShapeDump& dump_;
  std::vector<const ShapeDump::Tensor*> tensors_;
  std::unordered_map<std::string, size_t> positions_;
  std::set<std::string> mentioned_;
};

}  // namespace

std::string explain(const ShapeDump& dump, const std::string& name) {
  return Explainer(dump).explain(name);
}

}  // namespace pirc
