#include "quantize/program_copy.h"

#include "ops/inference.h"

namespace pirc::quantizer {

Program copyOf(const Program& program, ValueMap& copies) {
  Program copy(program.registry());
  copy.sourceName = program.sourceName;
  for (const SymbolInfo& info : program.shapes.symbols()) {
    const std::string& name = info.symbol.name();
    if (info.derivation) {
      copy.shapes.declareDerived(name, *info.derivation);
    } else if (!info.source.empty()) {
      copy.shapes.declareOpaque(info.origin, info.source, name);
    } else {
      copy.shapes.declare(name, info.origin, info.symbol.range());
    }
  }
  for (const Rule& rule : program.shapes.rules()) {
    invariant(copy.shapes.require(rule.condition, rule.source), "a program's rules clash");
  }
  for (size_t i = 0; i < program.inputs().size(); ++i) {
    const Value* input = program.inputs()[i];
    copies[input] =
        copy.addInput(Type::tensor(input->type.dtype, program.declaredInputShapes[i]), input->name);
  }
  for (const Operation& op : program.body()) copy.body().clone(op, copies);
  for (const auto& [original, value] : copies) value->name = original->name;
  inferShapes(copy);
  return copy;
}

}  // namespace pirc::quantizer
