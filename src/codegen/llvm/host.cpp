#include "codegen/llvm/host.h"

#include <llvm/IR/IRBuilder.h>

#include <map>

#include "codegen/llvm/host_functions.h"
#include "runtime/model.h"
#include "support/text.h"

namespace pirc::lowering {
namespace {

using llvm::Constant;
using Fields = std::vector<Constant*>;

// Every field in runtime/model.h is eight bytes wide, so an array of structs is just their fields.
class Describer {
 public:
  Describer(ObjectBuilder& object, const HostProgram& host)
      : object_(object), host_(host), program_(host.program), ir_(object.module().getContext()) {}

  Constant* describe(const Target& target) {
    std::vector<Rule> rules = program_.shapes.rules();
    std::ranges::copy(program_.shapes.exactnessLimits(), std::back_inserter(rules));
    const auto inputs = sequence(0, std::ssize(program_.inputs()));
    const auto outputs = sequence(0, std::ssize(program_.outputs()));
    const auto variants = sequence(0, std::ssize(target.instructionSets));
    const auto& symbols = program_.shapes.symbols();

    const Fields model = {
        number(PIRC_MODEL_MAGIC),
        number(PIRC_MODEL_FORMAT),
        text(host_.name),
        text(PIRC_VERSION),
        number(std::ssize(inputs)),
        table<pirc_tensor_info>(inputs, [&](int64_t i) { return input(i); }),
        data(mapTo(program_.declaredInputShapes, [&](const Dims& dims) { return indices(dims); })),
        number(std::ssize(outputs)),
        table<pirc_tensor_info>(outputs, [&](int64_t i) { return output(i); }),
        number(std::ssize(symbols)),
        table<pirc_symbol>(symbols, [&](const SymbolInfo& info) { return symbol(info.symbol); }),
        number(std::ssize(rules)),
        table<pirc_rule>(rules, [&](const Rule& it) { return rule(it); }),
        number(std::ssize(host_.steps)),
        table<pirc_step>(host_.steps,
                         [&](const Step& it) { return Fields{text(it.kind), text(it.source)}; }),
        definePlan(object_, host_, rules),
        number(std::ssize(variants)),
        table<pirc_variant>(variants,
                            [&](int64_t i) { return variant(target.instructionSets[i], i); }),
        weights(),
    };
    return table<pirc_model>(std::array{model}, std::identity());
  }

 private:
  Constant* number(int64_t value) { return ir_.getInt64(value); }

  Constant* text(const std::string& value) {
    Constant*& known = texts_[value];
    if (known == nullptr) known = ir_.CreateGlobalString(value, "", 0, &object_.module());
    return known;
  }

  Constant* data(const Fields& fields) {
    Constant* contents = llvm::ConstantStruct::getAnon(ir_.getContext(), fields);
    return new llvm::GlobalVariable(object_.module(), contents->getType(), true,
                                    llvm::GlobalValue::PrivateLinkage, contents);
  }

  template <typename Struct, typename Items, typename Function>
  Constant* table(const Items& items, const Function& fieldsOf) {
    Fields all;
    for (const auto& item : items) std::ranges::copy(fieldsOf(item), std::back_inserter(all));
    invariant(all.size() * sizeof(int64_t) == items.size() * sizeof(Struct), "a field is missing");
    return data(all);
  }

  Constant* indices(const Dims& dims) {
    return data(mapTo(dims, [&](DimExpr size) {
      return number(size.constant() ? -1 : symbolIndex(program_, size));
    }));
  }

  Fields tensor(const std::string& name, DType dtype, const Dims& shape) {
    return {text(name), number(static_cast<int64_t>(dtype)), number(std::ssize(shape)),
            data(mapTo(shape, [&](DimExpr size) { return number(size.constant().value_or(-1)); })),
            data(mapTo(shape, [&](DimExpr size) { return text(size.str()); }))};
  }

  Fields input(int64_t i) {
    const Value& value = *program_.inputs()[i];
    return tensor(value.name, value.type.dtype, program_.declaredInputShapes[i]);
  }

  Fields output(int64_t i) {
    const Type& type = program_.outputs()[i]->type;
    return tensor(program_.outputName(i), type.dtype, type.shape);
  }

  Fields symbol(DimExpr it) {
    return {text(it.name()), number(it.range().min), number(it.range().max)};
  }

  Fields rule(const Rule& it) {
    const Dims symbols = symbolsOf(it.condition);
    return {text(it.condition.str()), text(it.source), number(std::ssize(symbols)),
            indices(symbols)};
  }

  Fields variant(const InstructionSet& set, int64_t i) {
    const std::string name = fmt::format("{}.{}.run", host_.name, set.name);
    return {number(set.id), defineRun(object_, host_, host_.calls[i], name)};
  }

  Constant* weights() {
    auto* global = llvm::cast<llvm::GlobalVariable>(
        object_.module().getOrInsertGlobal(host_.name + ".weights", ir_.getInt8Ty()));
    global->setVisibility(llvm::GlobalValue::HiddenVisibility);
    return global;
  }

  ObjectBuilder& object_;
  const HostProgram& host_;
  const Program& program_;
  llvm::IRBuilder<> ir_;
  std::map<std::string, Constant*> texts_;
};

}  // namespace

std::string compileHost(const HostProgram& host, const Target& target,
                        const std::optional<Path>& dump) {
  ObjectBuilder object(target.triple, nullptr);
  Constant* model = Describer(object, host).describe(target);
  llvm::Function* getter =
      object.define(host.name + "_model", llvm::FunctionType::get(model->getType(), false));
  // Two plugins may each hold a model of this name.
  getter->setVisibility(llvm::GlobalValue::ProtectedVisibility);
  llvm::IRBuilder<>(&getter->getEntryBlock()).CreateRet(model);
  return object.compile(dump);
}

}  // namespace pirc::lowering
