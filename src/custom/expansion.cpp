#include "custom/expansion.h"

#include "ir/parser.h"
#include "ops/builtin.h"
#include "ops/inference.h"

namespace pirc::custom {
namespace {

Attribute givenValue(const Setting& setting, const paddle::Call& call) {
  const std::string& name = setting.name;
  if (setting.defaultValue && !call.has(name)) return *setting.defaultValue;
  if (setting.type == "bool") return call.flag(name);
  if (setting.type == "int") return call.integer(name);
  if (setting.type == "float") return call.real(name);
  if (setting.type == "str") return call.text(name);
  if (setting.type == "int[]") return call.ints(name);
  if (setting.type == "float[]") return call.reals(name);
  if (setting.type == "str[]") return call.texts(name);
  return call.dtype(name);
}

// A list starts with its length, among the integers.
void pack(const Attribute& value, ExternalCall& call) {
  if (value.is<Attribute::List>()) {
    call.integers.push_back(std::ssize(value.asList()));
    for (const Attribute& item : value.asList()) pack(item, call);
  } else if (value.is<double>()) {
    call.reals.push_back(value.asReal());
  } else if (value.is<std::string>()) {
    call.strings.push_back(value.asString());
  } else if (value.is<DType>()) {
    call.integers.push_back(static_cast<int64_t>(value.asDType()));
  } else {
    call.integers.push_back(value.is<bool>() ? (value.asBool() ? 1 : 0) : value.asInt());
  }
}

// A definition, with what its names stand for in one use.
class Use {
 public:
  Use(const Definition& definition, const paddle::Call& call)
      : definition_(definition), call_(call), constants_(settingsOf(definition, call)) {
    for (const auto& [name, symbol] : definition.sizes) {
      if (constants_.contains(name)) sizes_[symbol] = constants_.at(name).asInt();
    }
    for (const Port& port : definition.operands) {
      operands_.push_back(port.isList ? combine(call.builder(), call.tensors(port.name()))
                                      : call.tensor(port.name()));
      if (port.shape) bind(port, operands_.back().type());
    }
    for (size_t i = 0; i < operands_.size(); ++i) {
      check(definition.operands[i], operands_[i].type());
    }
    for (const std::string& text : definition.requirements) {
      call.rules().require(parseCondition(text, resolver()), [&] {
        return fmt::format("{} requires {}", definition.fileName, text);
      });
    }
  }

  Tensors callFunction() const {
    ExternalCall external = {.host = {definition_.function}, .device = {definition_.cudaFunction}};
    for (const Setting& setting : definition_.settings) pack(constants_.at(setting.name), external);
    Tensors tensors;
    for (const Tensor& operand : operands_) {
      const Tensors parts = operand.type().isList() ? elementsOf(operand) : Tensors{operand};
      tensors.insert(tensors.end(), parts.begin(), parts.end());
    }
    const auto types = mapTo(definition_.results, [&](const Port& port) { return typeOf(port); });
    return prim::callExternal(
        call_.builder(), tensors, types, external,
        definition_.hasEffects ? prim::Purity::HasEffects : prim::Purity::Pure);
  }

  Tensors buildBody() const {
    Builder& builder = call_.builder();
    Program& program = builder.rules().program();
    Parser parser(*definition_.body, resolver(), &program.registry());
    parser.constants = constants_;
    Block text;
    ValueMap built;
    for (size_t i = 0; i < operands_.size(); ++i) {
      Value* argument = text.addArgument({});
      parser.define(definition_.operands[i].value, argument);
      built[argument] = operands_[i].value();
    }
    withErrorContext(
        [&] { return fmt::format("{}:{}", definition_.fileName, parser.lexer().line()); },
        [&] { parser.ops(text); });
    // Data symbols go by location, so each op of each use has its own.
    const Location& use = call_.location();
    walk(text, [&](Operation& op) {
      op.location = {fmt::format("{}, {} {}", use.place, definition_.fileName, op.location.place),
                     op.location.opType, use.label};
    });
    Operation& end = builder.insert(kYieldOp, {});
    for (const Operation& op : text) {
      Operation& copy = end.block().clone(op, built, &end);
      withErrorContext([&] { return copy.location.str(); }, [&] { inferOp(program, copy); });
    }
    end.erase();
    return mapTo(definition_.results, [&](const Port& port) {
      const Tensor result = builder(built.at(parser.valueSpelled(port.value.spelling)));
      if (!result.type().isTensor()) fail("{} is {}", port.value.spelling, result.type().str());
      check(port, result.type());
      return result;
    });
  }

 private:
  SymbolResolver resolver() const {
    return
        [this](std::string_view name) { return sizes_.at(definition_.sizes.find(name)->second); };
  }

  std::string mismatch(const Port& port, const Type& type) const {
    const std::string stated =
        port.like ? "like " + operands_[*port.like].type().str() : port.element + str(*port.shape);
    return fmt::format("{} is {}, but {} declares it {}", port.value.spelling, type.str(),
                       definition_.fileName, stated);
  }

  // The first mention of a name gives it its value.
  void bind(const Port& port, const Type& type) {
    if (port.shape->size() != type.shape.size()) fail("{}", mismatch(port, type));
    if (!dtypeNamed(port.element)) constants_.emplace(port.element, type.dtype);
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      const DimExpr size = (*port.shape)[axis];
      if (size.kind() == DimExpr::Kind::Symbol && size != openSize()) {
        sizes_.emplace(size, type.shape[axis]);
      }
    }
  }

  Type typeOf(const Port& port) const {
    if (port.like) {
      return Type::tensor(operands_[*port.like].dtype(), operands_[*port.like].shape());
    }
    const std::optional<DType> named = dtypeNamed(port.element);
    return Type::tensor(named ? *named : constants_.at(port.element).asDType(),
                        mapTo(*port.shape, [&](DimExpr size) { return substitute(size, sizes_); }));
  }

  void check(const Port& port, const Type& type) const {
    if (!port.shape && !port.like) return;
    const Type stated = typeOf(port);
    const auto complaint = [&] { return mismatch(port, type); };
    if (stated.dtype != type.dtype || stated.rank() != type.rank()) fail("{}", complaint());
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      if (stated.shape[axis] == openSize()) continue;
      call_.rules().require(equal(type.shape[axis], stated.shape[axis]), complaint);
    }
  }

  const Definition& definition_;
  const paddle::Call& call_;
  Tensors operands_;
  // The settings, and the names of element types.
  Attributes constants_;
  Substitution sizes_;
};

}  // namespace

Attributes settingsOf(const Definition& definition, const paddle::Call& call) {
  Attributes values;
  for (const Setting& setting : definition.settings) {
    values.emplace(setting.name, givenValue(setting, call));
  }
  return values;
}

paddle::Results expand(const Definition& definition, const paddle::Call& call) {
  const Use use(definition, call);
  paddle::Results results;
  std::ranges::copy(definition.body ? use.buildBody() : use.callFunction(),
                    std::back_inserter(results));
  return results;
}

}  // namespace pirc::custom
