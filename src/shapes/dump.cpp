#include "shapes/dump.h"

#include <ranges>
#include <set>

#include "shapes/inner_symbols.h"
#include "support/text.h"

namespace pirc {
namespace {

using Names = std::vector<std::string>;

class Dumper {
 public:
  ShapeDump dump(const Program& program) {
    dump_.model = program.sourceName;
    for (const SymbolInfo& info : program.shapes.symbols()) {
      dump_.symbols.push_back({info.symbol.name(), info.origin, info.derivation});
    }
    dump_.rules = program.shapes.rules();
    for (size_t i = 0; i < program.inputs().size(); ++i) {
      const Value* input = program.inputs()[i];
      const Type declared = Type::tensor(input->type.dtype, program.declaredInputShapes[i]);
      dump_.inputs.push_back({unique(input->name), declared});
      names_[input] = {dump_.inputs.back().name};
    }
    addBlock(program.body());
    for (size_t i = 0; i < program.outputs().size(); ++i) {
      const Value* output = program.outputs()[i];
      if (!output->type.isTensor()) {
        fail("{}: the output '{}' is {}, not a tensor", program.sourceName, program.outputName(i),
             output->type.str());
      }
      dump_.outputs.push_back({{program.outputName(i), output->type}, names_.at(output).front()});
    }
    return std::move(dump_);
  }

 private:
  std::string unique(const std::string& wanted) {
    std::string name = wanted;
    for (int k = 1; name.empty() || !taken_.insert(name).second; ++k) {
      name = fmt::format("{}#{}", wanted, wanted.empty() ? ++anonymous_ : k);
    }
    return name;
  }

  Names namesOf(const Values& values) {
    Names names;
    for (const Value* value : values) {
      const Names& own = names_[value];
      names.insert(names.end(), own.begin(), own.end());
    }
    return names;
  }

  void addBlock(const Block& block) {
    for (const Operation& op : block) {
      Names operands = namesOf(op.operands());
      const Names outer = operands;
      for (const Block& inner : op.regions | std::views::join) {
        for (const Value* argument : inner.arguments()) addValue(*argument, op, outer);
        addBlock(inner);
        if (inner.empty() || !inner.back().info().has(Trait::Terminator)) continue;
        const Names yielded = namesOf(inner.back().operands());
        operands.insert(operands.end(), yielded.begin(), yielded.end());
      }
      for (const Value* result : op.results()) addValue(*result, op, operands);
    }
  }

  void addValue(const Value& value, const Operation& op, const Names& operands) {
    Names& names = names_[&value];
    const auto add = [&](const std::string& name, const Type& type) {
      // Inference has passed over the values of a branch that is never taken.
      if (!type.isTensor() || contains(type.shape, openSize())) return;
      dump_.values.push_back({{unique(name), type}, op.location, operands});
      names.push_back(dump_.values.back().name);
    };
    // Legacy files have no lists. Those that the translation made stand for what they hold.
    if (value.type.isList() && value.name.empty()) {
      names = operands;
    } else if (value.type.isList()) {
      for (size_t i = 0; i < value.type.elements.size(); ++i) {
        add(fmt::format("{}[{}]", value.name, i), value.type.elements[i]);
      }
    } else {
      add(value.name, value.type);
    }
  }

  ShapeDump dump_;
  std::unordered_map<const Value*, Names> names_;
  std::set<std::string> taken_;
  int anonymous_ = 0;
};

}  // namespace

ShapeDump dumpShapes(const Program& program) { return withoutInnerSymbols(Dumper().dump(program)); }

const ShapeDump::Symbol* ShapeDump::findSymbol(std::string_view name) const {
  const auto found = std::ranges::find(symbols, name, &Symbol::name);
  return found == symbols.end() ? nullptr : &*found;
}

ShapeDump interfaceOf(ShapeDump dump) {
  for (ShapeDump::Output& output : dump.outputs) output.value = output.name;
  dump.values.clear();
  dump.interfaceOnly = true;
  return withoutInnerSymbols(std::move(dump));
}

std::string typeText(const Type& type) {
  return fmt::format("{} shape{}, data{}", nameOf(type.dtype), str(type.shape),
                     type.data ? str(*type.data) : "[NULL]");
}

std::string derivationText(const ScaledSize& derivation) {
  return fmt::format("trunc({}({}) * {})", nameOf(derivation.scale.dtype()), derivation.size.str(),
                     derivation.scale.str());
}

}  // namespace pirc
