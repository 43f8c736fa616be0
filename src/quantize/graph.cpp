#include "quantize/graph.h"

#include <limits>
#include <map>
#include <ranges>

#include "analysis/stems.h"
#include "ops/composite.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "passes/generic/fusion_plan.h"
#include "support/text.h"

namespace pirc::quantizer {
namespace {

int64_t inputAxisOf(const Operation& contraction) {
  return contraction.is(prim::kMatmul) ? contraction.operand(0)->type.rank() - 1 : 1;
}

// Empty if there is no reason.
std::string whyItStaysFloat(const Operation& contraction) {
  const ContractionTypes types = prim::typesOf(contraction);
  if (!types.isUniform() || types.left != DType::Float32) return "not in float32";
  const Operation* constant = definedBy(contraction.operand(1), prim::kConstant);
  if (constant == nullptr) return "the right factor is no float32 constant";
  if (prim::isPackedContraction(contraction)) return "the weights are packed already";

  // A dot product takes 4 channels, and sums of so few terms take less time than scaling them does.
  constexpr int64_t kFewChannels = 4, kFewTerms = 8;
  // A matmul with fewer takes less time than quantising its input does.
  constexpr int64_t kFewestColumns = 8;
  // Smaller weights come from the cache, and on one pixel nothing else takes time.
  constexpr int64_t kSmallWeights = 1 << 16;
  // 255 * 127 times this fits in int32.
  constexpr int64_t kMostTerms = 1 << 16;
  const Ints& shape = prim::constantValue(*constant).shape();
  const int64_t weights = elementCount(shape);
  const int64_t outputs = *contraction.result()->type.shape[inputAxisOf(contraction)].constant();
  bool gains = true;
  if (contraction.is(prim::kMatmul)) {
    if (shape.size() != 2) return "a batch of weight matrices";
    gains = shape[0] > kFewTerms && outputs >= kFewestColumns;
  } else {
    const prim::ConvGeometry geometry = prim::ConvGeometry::of(contraction);
    const bool isThin =
        contraction.is(prim::kConv) ? isSmallStem(contraction) : shape[0] <= kFewChannels;
    // A depthwise layer with several filters for each channel would fill a quarter of each word.
    const bool fansOut = contraction.is(prim::kConv) && shape[1] == 1 && outputs > geometry.groups;
    if (fansOut || (geometry.groups == 1 && (isThin || weights / outputs <= kFewTerms))) {
      return "too few input channels to gain";
    }
    gains = product(geometry.sizes) != 1 || weights >= kSmallWeights;
  }
  if (!gains) return "too small to gain";
  return weights / outputs > kMostTerms ? "the sums could overflow int32" : "";
}

// Paddle's max pool ends in a maximum with the lowest float, which no level is below.
bool isLowestFloat(const Value* value) {
  const Operation* spread = definedBy(value, prim::kBroadcast);
  const auto& reals = (spread != nullptr ? spread->operand(0) : value)->type.reals;
  return reals && *reals == std::vector<double>{std::numeric_limits<float>::lowest()};
}

// Whether each channel of the result holds only elements of that channel of the first operand.
bool movesWithinChannels(const Operation& op, int64_t axis) {
  if (op.operand(0) == nullptr || op.results().size() != 1) return false;
  const Type &from = op.operand(0)->type, &to = op.result()->type;
  if (from.rank() != to.rank() || axis >= to.rank() || from.shape[axis] != to.shape[axis]) {
    return false;
  }
  if (op.is(prim::kGather)) return !contains(prim::indexedAxes(op), axis);
  if (op.is(prim::kWindowReduce)) {
    return prim::combinerOf(op) == ScalarOp::Max &&
           axis + std::ssize(prim::windowsOf(op)) < to.rank();
  }
  return op.is(prim::kBroadcast) ||
         (prim::scalarOpOf(&op) == ScalarOp::Max && isLowestFloat(op.operand(1)));
}

// If the op only moves elements: the axis of its operands that becomes this one of its result.
std::optional<int64_t> axisBeforeMove(const Operation& op, int64_t axis) {
  if (movesWithinChannels(op, axis)) return axis;
  if (op.is(prim::kTranspose)) return prim::permutationOf(op)[axis];
  if (op.is(prim::kReshape)) {
    for (const auto& [from, to] :
         prim::reshapeGroups(op.operand(0)->type.shape, op.result()->type.shape)) {
      if (to == Ints{axis} && from.size() == 1) return from[0];
    }
  }
  const bool joins = op.is(prim::kConcat) && prim::axisOf(op) == axis;
  const bool splits = op.is(prim::kSlice) && prim::SliceSpec::of(op).axis == axis &&
                      prim::SliceSpec::of(op).start.constant();
  const auto hasChannels = [&](const Value* part) { return part->type.shape[axis].constant() > 0; };
  if ((joins || splits) && std::ranges::all_of(op.operands(), hasChannels)) return axis;
  return std::nullopt;
}

// Whether a kernel can compute the op's operand as it reads it.
bool fusesOperands(const Operation& op) {
  return op.find<Elementwise>() != nullptr || op.find<IndexMap>() != nullptr ||
         prim::isReduction(op) || op.is(prim::kGather) || op.is(prim::kConcat);
}

class GraphBuilder {
 public:
  Graph build(Program& program, const std::unordered_set<const Operation*>& measured) {
    for (const Operation& outer : program.body()) {
      const auto add = [&](const Operation& op) { addLayer(op, measured.contains(&outer)); };
      add(outer);
      for (const Region& region : outer.regions) {
        for (const Block& block : region) walk(block, add);
      }
    }
    addStoredResults(program);
    // The list grows meanwhile.
    for (size_t i = 0; i < graph_.activations.size(); ++i) followUsers(i);
    return std::move(graph_);
  }

 private:
  void addLayer(const Operation& op, bool isMeasured) {
    if (isComposite(op)) graph_.floatLayers.push_back({op.location, "there is no int8 kernel"});
    if (!prim::isContraction(op)) return;
    std::string reason = whyItStaysFloat(op);
    if (reason.empty() && !isMeasured) reason = "no output that can be compared shows the error";
    if (!reason.empty()) {
      graph_.floatLayers.push_back({op.location, reason});
      return;
    }
    const size_t layer = graph_.layers.size();
    const size_t input = activationOf(op.operand(0), inputAxisOf(op));
    graph_.layers.push_back({op.result(), input});
    layers_.emplace(&op, layer);
    for (const size_t index : graph_.activations[input].sources) {
      Activation& source = graph_.activations[index];
      source.readers.push_back(layer);
      // Beside a matmul the floats cost little, and a transformer's residuals need their digits.
      source.keepsFloats |= op.is(prim::kMatmul);
    }
  }

  size_t activationOf(Value* value, int64_t axis) {
    if (const auto known = known_.find({value, axis}); known != known_.end()) return known->second;
    Activation activation = {value, axis};
    const int64_t channels = *value->type.shape[axis].constant();
    const Operation* op = value->definingOp();
    const std::optional<int64_t> before = op != nullptr ? axisBeforeMove(*op, axis) : std::nullopt;
    // A table is no activation, though its rows are.
    if (before && definedBy(op->operand(0), prim::kConstant) == nullptr) {
      addParts(activation, *op, *before);
    } else {
      activation.sources = {graph_.activations.size()};
      activation.channels = sequence(graph_.channelCount, graph_.channelCount + channels);
      graph_.channelCount += channels;
    }
    graph_.activations.push_back(std::move(activation));
    return known_[{value, axis}] = graph_.activations.size() - 1;
  }

  void addParts(Activation& whole, const Operation& move, int64_t axis) {
    for (Value* operand : move.is(prim::kConcat) ? move.operands() : Values{move.operand(0)}) {
      whole.parts.push_back(activationOf(operand, axis));
      const Activation& part = graph_.activations[whole.parts.back()];
      whole.channels.insert(whole.channels.end(), part.channels.begin(), part.channels.end());
      for (const size_t source : part.sources) {
        if (!contains(whole.sources, source)) whole.sources.push_back(source);
      }
    }
    if (!move.is(prim::kSlice)) return;
    const prim::SliceSpec slice = prim::SliceSpec::of(move);
    whole.channels = mapTo(sequence(0, *slice.size.constant()), [&](int64_t i) {
      return whole.channels[*slice.start.constant() + i * slice.step];
    });
  }

  // What a convolution stores for other ops than layers, such as a shortcut or a gate's input. The
  // last layers' results keep all their digits, since no later sum averages their noise.
  void addStoredResults(Program& program) {
    const FusionPlan plan = planFusion(program.body(), Fusion::ForCpu);
    std::unordered_set<const Value*> last(program.outputs().begin(), program.outputs().end());
    const std::vector<Operation*> ops = program.body().snapshot();
    for (const Operation* op : std::views::reverse(ops)) {
      const auto isLast = [&](const Value* result) { return last.contains(result); };
      if (prim::isContraction(*op) || std::ranges::none_of(op->results(), isLast)) continue;
      last.insert(op->operands().begin(), op->operands().end());
    }
    // For each value of an epilogue, its layer.
    std::unordered_map<const Value*, size_t> producers;
    for (const Operation* op : ops) {
      std::optional<size_t> producer;
      if (prim::isConvolution(*op) && layers_.contains(op)) producer = layers_.at(op);
      for (const Value* operand : op->find<Elementwise>() != nullptr ? op->operands() : Values()) {
        if (producers.contains(operand)) producer = producers.at(operand);
      }
      if (!producer) continue;
      Value* value = op->result();
      if (!plan.stored.contains(value)) {
        producers.emplace(value, *producer);
      } else if (value->type.dtype == DType::Float32 && !last.contains(value) &&
                 !known_.contains({value, 1}) && !movesWithinChannels(*op, 1)) {
        const size_t index = activationOf(value, 1);
        graph_.activations[index].producer = producer;
      }
    }
  }

  void followUsers(size_t index) {
    const Value* value = graph_.activations[index].value;
    const int64_t axis = graph_.activations[index].axis;
    for (const Operation* user : value->users()) {
      const auto layer = layers_.find(user);
      if (layer != layers_.end() && graph_.layers[layer->second].input == index) continue;
      if (user->operand(0) == value && movesWithinChannels(*user, axis)) {
        activationOf(user->result(), axis);
      } else if (!movesPart(*user, index)) {
        graph_.activations[index].hasOtherUsers = true;
        for (const size_t source : graph_.activations[index].sources) {
          graph_.activations[source].keepsFloats |= !fusesOperands(*user);
        }
      }
    }
  }

  bool movesPart(const Operation& op, size_t part) const {
    return std::ranges::any_of(graph_.activations, [&](const Activation& whole) {
      return whole.value->definingOp() == &op && contains(whole.parts, part);
    });
  }

  Graph graph_;
  std::map<std::pair<const Value*, int64_t>, size_t> known_;
  std::unordered_map<const Operation*, size_t> layers_;
};

}  // namespace

Graph Graph::in(const ValueMap& copies) const {
  Graph copy = *this;
  for (Activation& activation : copy.activations) activation.value = copies.at(activation.value);
  for (Layer& layer : copy.layers) layer.result = copies.at(layer.result);
  return copy;
}

Graph findLayers(Program& program, const std::unordered_set<const Operation*>& measured) {
  return GraphBuilder().build(program, measured);
}

}  // namespace pirc::quantizer
