#include <set>
#include <tuple>

#include "ops/inference.h"
#include "ops/state.h"
#include "passes/interface/edits.h"
#include "support/text.h"

namespace pirc {
namespace {

using Names = std::vector<std::string>;

// What the pattern's `*` stands for in `name`. Nothing if the name does not match.
std::optional<std::string> wildcardIn(const std::string& name, const std::string& pattern) {
  const size_t star = pattern.find('*');
  if (star == std::string::npos) return name == pattern ? std::optional("") : std::nullopt;
  const size_t fixed = pattern.size() - 1;
  if (name.size() < fixed || !name.starts_with(pattern.substr(0, star)) ||
      !name.ends_with(pattern.substr(star + 1))) {
    return std::nullopt;
  }
  return name.substr(star, name.size() - fixed);
}

std::string withWildcard(std::string pattern, const std::string& text) {
  const size_t star = pattern.find('*');
  return star == std::string::npos ? pattern : pattern.replace(star, 1, text);
}

StatePair parsePair(std::string_view flag) {
  const size_t equals = flag.find('=');
  const auto stars = [](const std::string& name) { return std::ranges::count(name, '*'); };
  const StatePair pair = {std::string(trim(flag.substr(0, equals))),
                          std::string(trim(flag.substr(equals + 1)))};
  if (equals == std::string_view::npos || pair.output.empty() || pair.input.empty()) {
    throw UsageError(fmt::format("--state '{}': expected OUTPUT=INPUT", flag));
  }
  if (stars(pair.output) != stars(pair.input) || stars(pair.input) > 1) {
    throw UsageError(fmt::format("--state '{}': a pattern has one * on each side", flag));
  }
  return pair;
}

Names outputNames(const Program& program) {
  return mapTo(sequence(0, std::ssize(program.outputs())),
               [&](int64_t i) { return program.outputName(i); });
}

size_t positionOf(const Names& names, const std::string& name) {
  return std::ranges::find(names, name) - names.begin();
}

Names inputNames(const Program& program) {
  return mapTo(program.inputs(), std::mem_fn(&Value::name));
}

// A pair in the program, with the input's shape as it is declared.
struct Recurrent {
  StatePair names;
  Value* input;
  Value* output;
  Dims shape;
};

// One size of a state that is not fixed, with the size that it has after a run.
struct OpenSize {
  DimExpr symbol, next;
};

void checkAgreement(Program& program, const Recurrent& pair) {
  const Type held = Type::tensor(pair.input->type.dtype, pair.shape);
  const Type next = pair.output->type;
  const auto refuse = [&](std::string_view advice) {
    fail("{}: --state: the output {} is {}, which does not fit the input {}, {}{}",
         program.sourceName, inQuotes(pair.names.output), next.str(), inQuotes(pair.names.input),
         held.str(), advice);
  };
  if (!next.isTensor() || next.dtype != held.dtype || next.rank() != held.rank()) refuse("");
  ShapeContext& shapes = program.shapes;
  for (int64_t axis = 0; axis < held.rank(); ++axis) {
    const DimExpr size = shapes.simplify(held.shape[axis]);
    if (!size.constant()) continue;
    // A size that can only stay the same by growing by nothing is meant to grow.
    const DimExpr after = shapes.simplify(next.shape[axis]);
    const bool isSum = after.kind() == DimExpr::Kind::Add || size == 0;
    if ((after != size && isSum && (after - size).range().min >= 0) ||
        !shapes.require(equal(next.shape[axis], size), "--state")) {
      refuse(fmt::format("; if axis {} grows, it must be dynamic in the input", axis));
    }
  }
}

// Finds the sizes that the first run sees: those that the other inputs imply, and else 0.
class FirstSizes {
 public:
  FirstSizes(ShapeContext& shapes, const Dims& given, std::span<const OpenSize> sizes)
      : shapes_(shapes), others_(given) {
    for (const DimExpr symbol : given) learn(symbol, symbol);
    std::vector<OpenSize> open;
    for (const OpenSize& size : sizes) {
      if (changesByItself(size)) {
        first_.emplace(size.symbol, 0);
        others_.push_back(size.symbol);
      } else {
        open.push_back(size);
      }
    }
    // One state may be tied to the inputs only through another.
    while (std::erase_if(open, [&](const OpenSize& size) { return resolve(size); }) > 0) {
    }
  }

  DimExpr of(DimExpr size) const {
    if (shapes_.simplify(size).constant()) return shapes_.simplify(size);
    return first_.contains(size) ? first_.at(size) : 0;
  }

 private:
  bool changesByItself(const OpenSize& size) const {
    const DimExpr now = shapes_.simplify(size.symbol), next = shapes_.simplify(size.next);
    return next != now && next.kind() != DimExpr::Kind::Broadcast &&
           std::ranges::any_of(now.symbols(), [&](DimExpr each) { return next.dependsOn(each); });
  }

  void learn(DimExpr symbol, DimExpr value) {
    const DimExpr simplest = shapes_.simplify(symbol);
    if (simplest.kind() == DimExpr::Kind::Symbol) implied_.emplace(simplest, value);
  }

  // A sum is no tie: it says how long a mask must be for the state, not the reverse.
  std::optional<DimExpr> inInputSizes(DimExpr size) const {
    size = shapes_.simplify(size);
    const auto isImplied = [&](DimExpr symbol) { return implied_.contains(symbol); };
    if (size.constant() || size.kind() == DimExpr::Kind::Add ||
        !std::ranges::all_of(size.symbols(), isImplied)) {
      return std::nullopt;
    }
    return substitute(size, implied_);
  }

  // The size itself, and those that a rule offers it to equal, as a broadcast's does.
  Dims partnersOf(DimExpr symbol) const {
    Dims partners = {symbol};
    for (const Rule& rule : shapes_.rulesAbout(atLeast(symbol, 0))) {
      for (const Condition& part : rule.condition.parts) {
        if (part.kind != Condition::Kind::Equal) continue;
        if (shapes_.simplify(part.left) == shapes_.simplify(symbol)) partners.push_back(part.right);
        if (shapes_.simplify(part.right) == shapes_.simplify(symbol)) partners.push_back(part.left);
      }
    }
    return partners;
  }

  bool canBeZeroAlone(DimExpr symbol) const {
    bool holds = false;
    shapes_.hypothetically([&] {
      // One that must be 0 says nothing either way.
      for (const DimExpr size : others_) std::ignore = shapes_.require(atLeast(size, 1), "--state");
      holds = shapes_.require(equal(symbol, 0), "--state");
    });
    return holds;
  }

  bool resolve(const OpenSize& size) {
    Dims partners = partnersOf(size.symbol);
    // A batch that is only gathered from, as in beam search, starts as it will go on.
    if (!canBeZeroAlone(size.symbol)) partners.push_back(size.next);
    for (const DimExpr partner : partners) {
      if (const std::optional<DimExpr> value = inInputSizes(partner)) {
        first_.emplace(size.symbol, *value);
        learn(size.symbol, *value);
        return true;
      }
    }
    return false;
  }

  ShapeContext& shapes_;
  // The sizes of the inputs, and those of state that grow.
  Dims others_;
  // From a symbol in its simplest form to its value, in the symbols of the inputs that remain.
  Substitution implied_;
  Substitution first_;
};

// Sizes that start at 0 and change alike are equal in every run. With one symbol for the lengths of
// all layers' caches, a shared mask needs no broadcast that only the run decides.
void unifyLengths(ShapeContext& shapes, std::span<const OpenSize> sizes) {
  for (size_t i = 0; i < sizes.size(); ++i) {
    for (const OpenSize& earlier : sizes.first(i)) {
      const DimExpr own = shapes.simplify(sizes[i].symbol), other = shapes.simplify(earlier.symbol);
      const DimExpr next = shapes.simplify(sizes[i].next);
      if (own == other || own == next || own.kind() != DimExpr::Kind::Symbol) break;
      if (substitute(next, {{own, other}}) == shapes.simplify(earlier.next) &&
          shapes.require(equal(sizes[i].symbol, earlier.symbol), "--state")) {
        break;
      }
    }
  }
}

// The declared sizes of the inputs that are no state.
Dims remainingSymbols(const Program& program, std::span<const Recurrent> pairs) {
  Dims symbols;
  for (size_t i = 0; i < program.inputs().size(); ++i) {
    if (std::ranges::count(pairs, program.inputs()[i], &Recurrent::input) > 0) continue;
    std::ranges::copy_if(program.declaredInputShapes[i], std::back_inserter(symbols),
                         [](DimExpr size) { return !size.constant(); });
  }
  return symbols;
}

// A block cannot lose arguments, so the ops move to a new program.
Program withSlots(Program& program, std::span<const Recurrent> pairs,
                  const std::vector<Dims>& firstShapes) {
  Program edited(program.registry());
  edited.sourceName = program.sourceName;
  edited.shapes = std::move(program.shapes);
  ValueMap copies;
  const auto builderFor = [&](const Recurrent& pair, std::string_view op) {
    return Builder(edited, edited.body(), {"state " + pair.names.input, std::string(op)});
  };
  for (size_t i = 0; i < pairs.size(); ++i) {
    const Recurrent& pair = pairs[i];
    const StateSpec spec = {
        .name = pair.names.input,
        .zeros = StateSpec::Zeros{pair.input->type.dtype, pair.shape, firstShapes[i]}};
    copies[pair.input] =
        builderFor(pair, kReadStateOp).create(kReadStateOp, {}, spec.attributes()).value();
  }
  for (size_t i = 0; i < program.inputs().size(); ++i) {
    const Value* input = program.inputs()[i];
    if (copies.contains(input)) continue;
    const Type declared = Type::tensor(input->type.dtype, program.declaredInputShapes[i]);
    copies[input] = edited.addInput(declared, input->name);
  }
  for (const Operation& op : program.body()) {
    for (size_t i = 0; &op == &program.body().back() && i < pairs.size(); ++i) {
      Builder builder = builderFor(pairs[i], kWriteStateOp);
      builder.insert(kWriteStateOp, {builder(copies.at(pairs[i].output))},
                     StateSpec{pairs[i].names.input}.attributes());
    }
    edited.body().clone(op, copies);
  }
  for (const auto& [original, copy] : copies) copy->name = original->name;
  return edited;
}

void dropOutputs(Program& program, std::span<const StatePair> pairs) {
  Values outputs;
  Names names;
  for (size_t i = 0; i < program.outputs().size(); ++i) {
    if (std::ranges::count(pairs, program.outputName(i), &StatePair::output) > 0) continue;
    outputs.push_back(program.outputs()[i]);
    names.push_back(program.outputName(i));
  }
  setOutputs(program, outputs, names);
}

}  // namespace

std::vector<StatePair> matchStatePairs(const Program& program, const Names& flags,
                                       const Names& chosenOutputs) {
  const Names inputs = inputNames(program);
  Names outputs = outputNames(program);
  std::ranges::copy_if(chosenOutputs, std::back_inserter(outputs),
                       [own = outputs](const std::string& name) { return !contains(own, name); });
  std::vector<StatePair> pairs;
  std::set<std::string> paired;
  for (const std::string& flag : flags) {
    const StatePair pattern = parsePair(flag);
    const auto lacks = [&](std::string_view noun, const std::string& name, const Names& known) {
      fail("{}: --state '{}' names the {} {}, but the program's {}s are: {}", program.sourceName,
           flag, noun, inQuotes(name), noun, join(known, ", "));
    };
    const size_t before = pairs.size();
    for (const std::string& output : outputs) {
      const std::optional<std::string> part = wildcardIn(output, pattern.output);
      if (!part) continue;
      const std::string input = withWildcard(pattern.input, *part);
      if (!contains(inputs, input)) lacks("input", input, inputs);
      if (!paired.insert(input).second) {
        throw UsageError(
            fmt::format("--state '{}': the input {} has an output already", flag, inQuotes(input)));
      }
      pairs.push_back({output, input});
    }
    if (pairs.size() == before) lacks("output", pattern.output, outputs);
  }
  std::ranges::sort(pairs, {},
                    [&](const StatePair& pair) { return positionOf(inputs, pair.input); });
  return pairs;
}

void keepAsState(Program& program, const std::vector<StatePair>& pairs) {
  if (pairs.empty()) return;
  const Names inputs = inputNames(program), outputs = outputNames(program);
  const std::vector<Recurrent> found = mapTo(pairs, [&](const StatePair& pair) {
    const size_t input = positionOf(inputs, pair.input);
    return Recurrent{pair, program.inputs()[input],
                     program.outputs()[positionOf(outputs, pair.output)],
                     program.declaredInputShapes[input]};
  });
  std::vector<OpenSize> sizes;
  for (const Recurrent& pair : found) {
    checkAgreement(program, pair);
    for (size_t axis = 0; axis < pair.shape.size(); ++axis) {
      if (pair.shape[axis].constant()) continue;
      sizes.push_back({pair.shape[axis], pair.output->type.shape[axis]});
    }
  }
  const FirstSizes first(program.shapes, remainingSymbols(program, found), sizes);
  const std::vector<Dims> firstShapes = mapTo(found, [&](const Recurrent& pair) {
    return mapTo(pair.shape, [&](DimExpr size) { return first.of(size); });
  });
  std::erase_if(sizes, [&](const OpenSize& size) { return first.of(size.symbol) != 0; });
  unifyLengths(program.shapes, sizes);

  program = withSlots(program, found, firstShapes);
  dropOutputs(program, pairs);
  inferShapes(program);
}

}  // namespace pirc
