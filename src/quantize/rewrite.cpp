#include "quantize/rewrite.h"

#include <utility>

#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "quantize/program_copy.h"
#include "support/text.h"

namespace pirc::quantizer {
namespace {

using namespace prim;

template <typename Element>
Literal literalFrom(DType dtype, Ints shape, const std::vector<Element>& elements) {
  return {dtype, std::move(shape),
          std::string(reinterpret_cast<const char*>(elements.data()),
                      elements.size() * sizeof(Element))};
}

Literal alongChannels(const std::vector<float>& values, int64_t axis, int64_t rank) {
  Ints shape(rank, 1);
  shape[axis] = std::ssize(values);
  return literalFrom(DType::Float32, shape, values);
}

// A vector that varies along the channels of a layer's result.
Tensor perOutput(Builder& builder, const Operation& layer, const std::vector<float>& values) {
  const int64_t rank = layer.result()->type.rank();
  return learned(builder, alongChannels(values, layer.is(kMatmul) ? rank - 1 : 1, rank));
}

// The arithmetic between an activation and its levels.
class LevelMap {
 public:
  LevelMap(const Activation& activation, const Calibration& calibration)
      : axis_(activation.axis),
        scales_(calibration.scalesOf(activation)),
        zeros_(calibration.zerosOf(activation)) {}

  Tensor of(Tensor x) const {
    const Tensor scaled = x * beside(x, scales_);
    return quantize(hasZeros() ? scaled + beside(x, zeros_) : scaled, DType::UInt8);
  }
  Tensor centered(Tensor levels) const {
    const Tensor wide = cast(levels, DType::Float32);
    return hasZeros() ? wide - beside(wide, zeros_) : wide;
  }
  Tensor widened(Tensor levels) const {
    const Tensor steps = centered(levels);
    return steps * beside(steps, mapTo(scales_, [](float scale) { return 1 / scale; }));
  }

 private:
  bool hasZeros() const { return std::ranges::max(zeros_) > 0; }
  Tensor beside(Tensor x, const std::vector<float>& values) const {
    return constant(x.builder(), alongChannels(values, axis_, x.rank()));
  }

  int64_t axis_;
  std::vector<float> scales_, zeros_;
};

// The layers on which it depends whether all users of a source take its levels.
std::vector<size_t> ownersOf(const Activation& source) {
  return source.producer ? std::vector{*source.producer} : source.readers;
}

// For each activation, whether all its users take its levels, so that no floats are stored.
std::vector<bool> sharedActivations(const Graph& graph, const Calibration& calibration,
                                    const Choice& choice) {
  std::vector<bool> shared;
  for (const Activation& activation : graph.activations) {
    shared.push_back(std::ranges::all_of(activation.sources, [&](size_t source) {
      return calibration.canShare[source] &&
             std::ranges::all_of(ownersOf(graph.activations[source]),
                                 [&](size_t i) { return choice[i]; });
    }));
  }
  return shared;
}

// Walks a copy of the program in order.
class Rewriter {
 public:
  Rewriter(const Job& job, const Calibration& itsCalibration)
      : program(copyOf(job.program, copies_)),
        graph(job.graph.in(copies_)),
        calibration(itsCalibration) {
    for (size_t i = 0; i < graph.activations.size(); ++i) {
      activations_[graph.activations[i].value].push_back(i);
    }
    for (size_t i = 0; i < graph.layers.size(); ++i) layers_[graph.layers[i].result] = i;
  }
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;
  virtual ~Rewriter() = default;

  Program rewrite() {
    forEachBlock(program, [&](Block& block) {
      Values defined = block.arguments();
      for (Operation* op : block.snapshot()) {
        for (Value* value : defined) rewriteActivationsOf(value, *op);
        Builder builder(program, *op);
        defined = op->results();
        if (isContraction(*op) && layers_.contains(op->result())) {
          const size_t index = layers_.at(op->result());
          Value* result = rewriteLayer(index, *op, builder);
          if (result != nullptr) defined = {replace(op->result(), result)};
        } else {
          rewriteUser(*op, builder);
        }
      }
    });
    eraseDeadOps(program.body());
    return std::move(program);
  }

 private:
  ValueMap copies_;

 protected:
  // The builder inserts just after the activation.
  virtual void rewriteActivation(size_t index, Builder& builder) = 0;
  // Gives what replaces its result, or null.
  virtual Value* rewriteLayer(size_t index, Operation& op, Builder& builder) = 0;
  virtual void rewriteUser(Operation&, Builder&) {}

  std::vector<size_t> activationsOf(const Value* value) const {
    const auto found = activations_.find(value);
    return found != activations_.end() ? found->second : std::vector<size_t>();
  }
  LevelMap levelsFor(size_t activation) const {
    return {graph.activations[activation], calibration};
  }

  Program program;
  Graph graph;
  const Calibration& calibration;

 private:
  // The new ops stand before `next`, but a profile should credit them to the op that they round.
  void rewriteActivationsOf(const Value* value, Operation& next) {
    const Operation* producer = value->definingOp();
    const Location own = next.location;
    if (producer != nullptr) next.location = producer->location;
    Builder builder(program, next);
    next.location = own;
    for (const size_t index : activationsOf(value)) rewriteActivation(index, builder);
  }

  Value* replace(Value* old, Value* replacement) {
    replacement->name = std::exchange(old->name, "");
    old->replaceAllUsesWith(replacement);
    for (const size_t index : activationsOf(old)) {
      graph.activations[index].value = replacement;
      activations_[replacement].push_back(index);
    }
    return replacement;
  }

  std::unordered_map<const Value*, std::vector<size_t>> activations_;
  std::unordered_map<const Value*, size_t> layers_;
};

class Quantizer : public Rewriter {
 public:
  Quantizer(const Job& job, const Calibration& itsCalibration, const Choice& choice)
      : Rewriter(job, itsCalibration),
        choice_(choice),
        shared_(sharedActivations(graph, calibration, choice)),
        levels_(graph.activations.size()) {}

 private:
  // Levels that nothing takes are erased in the end.
  void rewriteActivation(size_t index, Builder& builder) override {
    const Activation& activation = graph.activations[index];
    if (activation.isSource()) {
      levels_[index] = levelsFor(index).of(builder(activation.value)).value();
      return;
    }
    const Operation& move = *activation.value->definingOp();
    if (scalarOpOf(&move) == ScalarOp::Max) {
      levels_[index] = levels_[activation.parts[0]];
      return;
    }
    Tensors operands = mapTo(move.operands(), std::ref(builder));
    for (size_t i = 0; i < activation.parts.size(); ++i) {
      operands[i] = builder(levels_[activation.parts[i]]);
    }
    levels_[index] = builder.create(move.name(), operands, move.attributes).value();
  }

  Value* rewriteLayer(size_t index, Operation& op, Builder& builder) override {
    if (!choice_[index]) return nullptr;
    const LayerCalibration& layer = calibration.layers[index];
    const size_t input = graph.layers[index].input;
    const Tensor left = levelsFor(input).centered(builder(levels_[input]));
    const Tensor right = learned(
        builder,
        literalFrom(DType::Int8, *constantsOf(op.operand(1)->type.shape), layer.weights.levels));
    const Tensor sums = withFactors(op, left, cast(right, DType::Float32));
    const Tensor scaled = sums * perOutput(builder, op, layer.weights.scales);
    if (correctBias(op, layer.biasCorrections)) return scaled.value();
    return (scaled + perOutput(builder, op, layer.biasCorrections)).value();
  }

  // Adds the corrections to the layer's own bias, if it has one.
  bool correctBias(const Operation& layer, std::vector<float> corrections) {
    const Value* sums = layer.result();
    Operation* add = sums->soleUser();
    if (scalarOpOf(add) != ScalarOp::Add) return false;
    const size_t side = add->operand(0) == sums ? 1 : 0;
    const Operation* spread = definedBy(add->operand(side), kBroadcast);
    const Operation* bias =
        definedBy(spread != nullptr ? spread->operand(0) : add->operand(side), kConstant);
    if (bias == nullptr) return false;
    const Literal& values = constantValue(*bias);
    const int64_t fromEnd = layer.is(kMatmul) ? 1 : sums->type.rank() - 1;
    if (values.count() != std::ssize(corrections) || std::ssize(values.shape()) < fromEnd ||
        values.shape().end()[-fromEnd] != values.count()) {
      return false;
    }
    std::ranges::transform(corrections, values.reals(), corrections.begin(), std::plus());
    Builder builder(program, *add);
    add->setOperand(side,
                    broadcastTo(perOutput(builder, layer, corrections), sums->type.shape).value());
    return true;
  }

  void rewriteUser(Operation& op, Builder& builder) override {
    for (size_t i = 0; i < op.operands().size(); ++i) {
      for (const size_t index : activationsOf(op.operand(i))) {
        if (!shared_[index]) continue;
        op.setOperand(i, levelsFor(index).widened(builder(levels_[index])).value());
      }
    }
  }

  const Choice& choice_;
  std::vector<bool> shared_;
  // For each activation.
  Values levels_;
};

// There is a switch for each layer, and then one for each activation.
class Simulator : public Rewriter {
 public:
  Simulator(const Job& job, const Calibration& itsCalibration) : Rewriter(job, itsCalibration) {
    std::string name = "switches";
    while (contains(mapTo(program.inputs(), std::mem_fn(&Value::name)), name)) name += '_';
    const int64_t count = std::ssize(graph.layers) + std::ssize(graph.activations);
    switches_ = program.addInput(Type::tensor(DType::Bool, {count}), name);
  }

 private:
  Tensor isOn(Builder& builder, size_t index) const {
    return slice(builder(switches_), 0, static_cast<int64_t>(index), 1);
  }

  Tensor roundedIf(Tensor condition, size_t activation, Tensor x) const {
    const LevelMap levels = levelsFor(activation);
    return select(condition, levels.widened(levels.of(x)), x);
  }

  void rewriteActivation(size_t index, Builder& builder) override {
    if (!calibration.canShare[index]) return;
    Value* value = graph.activations[index].value;
    const std::vector<Operation*> users = value->users();
    // The layers round their inputs themselves.
    if (std::ranges::all_of(users, [](const Operation* user) { return isContraction(*user); })) {
      return;
    }
    const Tensor rounded =
        roundedIf(isOn(builder, graph.layers.size() + index), index, builder(value));
    for (Operation* user : users) {
      for (size_t i = 0; i < user->operands().size(); ++i) {
        if (user->operand(i) == value) user->setOperand(i, rounded.value());
      }
    }
  }

  Value* rewriteLayer(size_t index, Operation& op, Builder& builder) override {
    const LayerCalibration& layer = calibration.layers[index];
    if (!layer.obstacle.empty()) return nullptr;
    const size_t input = graph.layers[index].input;
    const Tensor on = isOn(builder, index);
    const Tensor left = roundedIf(on, input, builder(op.operand(0)));
    const Tensor exact = builder(op.operand(1));
    const std::vector<float> widened =
        layer.weights.widened(weightMatricesOf(op), calibration.scalesOf(graph.activations[input]));
    const Tensor rounded =
        learned(builder, literalFrom(DType::Float32, *constantsOf(exact.shape()), widened));
    const Tensor sums = withFactors(op, left, select(on, rounded, exact));
    return (sums + select(on, perOutput(builder, op, layer.biasCorrections), 0)).value();
  }

  Value* switches_;
};

Literal switchesOf(const Choice& choice, const std::vector<bool>& shared) {
  Ints switches(choice.begin(), choice.end());
  switches.insert(switches.end(), shared.begin(), shared.end());
  return Literal::ofInts(DType::Bool, {std::ssize(switches)}, switches);
}

}  // namespace

Program quantizedProgram(const Job& job, const Calibration& calibration, const Choice& choice) {
  return Quantizer(job, calibration, choice).rewrite();
}

Program simulatedProgram(const Job& job, const Calibration& calibration) {
  return Simulator(job, calibration).rewrite();
}

Literal switchesFor(const Graph& graph, const Calibration& calibration, const Choice& choice) {
  return switchesOf(choice, sharedActivations(graph, calibration, choice));
}

Literal switchesForLayer(const Graph& graph, const Calibration& calibration, size_t layer) {
  Choice choice(graph.layers.size());
  choice[layer] = true;
  std::vector<bool> shared;
  for (size_t i = 0; i < graph.activations.size(); ++i) {
    shared.push_back(calibration.canShare[i] && contains(ownersOf(graph.activations[i]), layer));
  }
  return switchesOf(choice, shared);
}

}  // namespace pirc::quantizer
