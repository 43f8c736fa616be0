#include "ops/state.h"

#include <utility>

#include "ir/verifier.h"
#include "ops/external.h"
#include "ops/inference.h"
#include "ops/prim/define.h"
#include "support/text.h"

namespace pirc {
namespace {

constexpr const char* kVaryingAttribute = "varying";

Ints varyingAxes(const Operation& read) { return StateSpec::of(read).varying; }

std::string sourceOfSize(const Operation& read, int64_t axis) {
  return fmt::format("state {}: axis {}", inQuotes(StateSpec::of(read).name), axis);
}

Type inferZeros(const StateSpec::Zeros& zeros, const ShapeRules& rules) {
  if (zeros.shape.size() != zeros.firstShape.size() || std::ssize(zeros.shape) > kMaxRank) {
    fail("state of the shape {} cannot start as {}", str(zeros.shape), str(zeros.firstShape));
  }
  const auto isOfInput = [&](DimExpr symbol) {
    const SymbolInfo* info = rules.context().find(symbol.name());
    return info != nullptr && info->origin == SymbolOrigin::Input;
  };
  for (size_t axis = 0; axis < zeros.shape.size(); ++axis) {
    const DimExpr size = zeros.shape[axis], first = zeros.firstShape[axis];
    const bool isBound = size.kind() == DimExpr::Kind::Symbol && isOfInput(size) &&
                         std::ranges::all_of(first.symbols(), isOfInput);
    const int64_t number = first.constant().value_or(0);
    if ((size.constant() ? size != first : !isBound) || number < 0 || number > kMaxDimension) {
      fail("the size {} of state cannot start as {}", size.str(), first.str());
    }
  }
  return Type::tensor(zeros.dtype, zeros.shape);
}

Type inferRead(const Operation& op, const ShapeRules& rules) {
  const StateSpec spec = StateSpec::of(op);
  if (spec.name.empty()) fail("state needs a name");
  if (spec.zeros) return inferZeros(*spec.zeros, rules);
  const Type& initial = op.operand(0)->type;
  if (!constantsOf(initial.shape)) {
    fail("state must start from a constant, but this is {}", initial.str());
  }
  ShapeContext& shapes = rules.context();
  Dims shape = initial.shape;
  for (const int64_t axis : varyingAxes(op)) {
    if (axis < 0 || axis >= initial.rank()) fail("{} has no axis {}", initial.str(), axis);
    shape[axis] = shapes.simplify(shapes.declareOpaque(SymbolOrigin::Data, sourceOfSize(op, axis)));
  }
  return Type::tensor(initial.dtype, shape);
}

void verifyWrite(const Operation& op) {
  expectOperands(op, 1);
  if (!op.results().empty()) fail("has no result");
}

// Releases of Paddle disagree on whether a scalar has the shape [] or [1].
bool fitsSlot(const Type& written, const Type& held) {
  return written.isTensor() && written.dtype == held.dtype &&
         (written.rank() == held.rank() || (written.count() == 1 && held.count() == 1));
}

// Its sizes are constant but along the axes that `varying` or a symbol opens.
Type baseType(const Operation& read) {
  const std::optional<StateSpec::Zeros> zeros = StateSpec::of(read).zeros;
  return zeros ? Type::tensor(zeros->dtype, zeros->shape) : read.operand(0)->type;
}

// The axes that are taken to be fixed, and along which the written value has another size.
Ints changedAxes(const StateSlot& slot, const ShapeContext& shapes) {
  const Type initial = baseType(*slot.read);
  if (slot.write == nullptr || slot.write->operand(0)->type.rank() != initial.rank()) return {};
  const Ints varying = varyingAxes(*slot.read);
  Ints axes = sequence(0, initial.rank());
  std::erase_if(axes, [&](int64_t axis) {
    return contains(varying, axis) || !initial.shape[axis].constant() ||
           shapes.simplify(slot.write->operand(0)->type.shape[axis]) == initial.shape[axis];
  });
  return axes;
}

}  // namespace

void registerStateOps(OpRegistry& registry) {
  prim::define(registry, kReadStateOp, {0, 1}, inferRead, {})
      .attach(AttributeNames("name", kVaryingAttribute, "dtype", "shape", "first_shape"));
  registry.dialect("state")
      .define("write", {})
      .attach(Verify{verifyWrite})
      .attach(AttributeNames("name"))
      .attach(InferSymbolicShape{[](Operation&, const ShapeRules&) { return std::vector<Type>(); }})
      .attach(Effect{});
}

StateSpec StateSpec::of(const Operation& op) {
  const Attribute* axes = op.findAttr(kVaryingAttribute);
  StateSpec spec = {op.attr("name").asString(), axes != nullptr ? axes->asInts() : Ints()};
  if (op.is(kReadStateOp) && op.operands().empty()) {
    if (axes != nullptr) fail("state that starts as zeros has symbols in place of `varying`");
    spec.zeros = {op.attr("dtype").asDType(), op.attr("shape").asDims(),
                  op.attr("first_shape").asDims()};
  } else if (op.attributes.size() > (axes != nullptr ? 2 : 1)) {
    fail("state that has a first value takes its type from that");
  }
  return spec;
}

Attributes StateSpec::attributes() const {
  Attributes all = {{"name", name}};
  if (!varying.empty()) all.emplace(kVaryingAttribute, varying);
  if (zeros) {
    all.insert(
        {{"dtype", zeros->dtype}, {"shape", zeros->shape}, {"first_shape", zeros->firstShape}});
  }
  return all;
}

std::vector<StateSlot> stateOf(const Program& program) {
  std::vector<StateSlot> slots;
  std::map<std::string, size_t> positions;
  const auto add = [&](Operation& op) {
    if (&op.block() != &program.body()) fail("state cannot be used inside a branch or loop");
    const std::string name = StateSpec::of(op).name;
    if (op.is(kReadStateOp)) {
      if (!positions.emplace(name, slots.size()).second) {
        fail("the state {} is read twice", inQuotes(name));
      }
      slots.push_back({name, &op, nullptr});
    } else if (!positions.contains(name)) {
      fail("there is no state called {}", inQuotes(name));
    } else if (std::exchange(slots[positions[name]].write, &op) != nullptr) {
      fail("the state {} is written twice", inQuotes(name));
    }
  };
  if (program.body().empty()) return slots;
  walk(program.body().back().block(), [&](Operation& op) {
    if (!op.is(kReadStateOp) && !op.is(kWriteStateOp)) return;
    withErrorContext([&] { return op.location.str(); }, [&] { add(op); });
  });
  return slots;
}

std::map<int64_t, DimExpr> varyingSizes(const Operation& read, const ShapeContext& shapes) {
  std::map<int64_t, DimExpr> sizes;
  for (const int64_t axis : varyingAxes(read)) {
    const auto info =
        std::ranges::find(shapes.symbols(), sourceOfSize(read, axis), &SymbolInfo::source);
    invariant(info != shapes.symbols().end(), "the state's shape has not been inferred");
    sizes.emplace(axis, info->symbol);
  }
  return sizes;
}

Type declaredType(const StateSlot& slot, const ShapeContext& shapes) {
  const Type initial = baseType(*slot.read);
  Dims shape = initial.shape;
  for (const auto& [axis, symbol] : varyingSizes(*slot.read, shapes)) shape[axis] = symbol;
  return Type::tensor(initial.dtype, shape);
}

void widenState(Program& program) {
  std::vector<StateSlot> slots = stateOf(program);
  std::erase_if(slots, [](const StateSlot& slot) { return slot.read->operands().empty(); });
  if (std::ranges::none_of(slots, &StateSlot::write)) return;
  std::unordered_map<Value*, Type> declared;
  for (Value* input : program.inputs()) declared.emplace(input, input->type);
  walk(program.body(), [&](Operation& op) {
    for (Value* result : op.results()) declared.emplace(result, result->type);
  });
  // Each round but the last gives up some size, so this ends.
  for (bool changed = true; std::exchange(changed, false);) {
    program.shapes.hypothetically([&] {
      inferBlock(program, program.body());
      for (const StateSlot& slot : slots) {
        Ints axes = changedAxes(slot, program.shapes);
        if (axes.empty()) continue;
        std::ranges::copy(varyingAxes(*slot.read), std::back_inserter(axes));
        std::ranges::sort(axes);
        slot.read->attributes.insert_or_assign(kVaryingAttribute, axes);
        changed = true;
      }
    });
    for (const auto& [value, type] : declared) value->type = type;
  }
}

void checkStateWrites(Program& program) {
  for (const StateSlot& slot : stateOf(program)) {
    if (slot.write == nullptr || !slot.write->unsupportedReason.empty()) continue;
    const Type& written = slot.write->operand(0)->type;
    const Type held = declaredType(slot, program.shapes);
    if (!fitsSlot(written, held)) {
      slot.write->unsupportedReason = fmt::format(
          "state that starts as {} and becomes {} is not supported", held.str(), written.str());
      continue;
    }
    for (const int64_t axis : changedAxes(slot, program.shapes)) {
      ShapeRules(program, slot.write->location)
          .require(equal(written.shape[axis], held.shape[axis]),
                   [&] { return fmt::format("{} does not fit {}", written.str(), held.str()); });
    }
  }
}

}  // namespace pirc
