// A copy of the program prints each activation, which hands it to this code as the run goes. So no
// more of them are alive than in an ordinary run, and those in loops and branches are seen too.
#include "quantize/calibrate.h"

#include <cmath>

#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "quantize/program_copy.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace pirc::quantizer {
namespace {

PatchGeometry patchGeometryOf(const Operation& contraction) {
  if (!contraction.is(prim::kConv)) return {};
  const prim::ConvGeometry conv = prim::ConvGeometry::of(contraction);
  PatchGeometry geometry;
  for (size_t i = 0; i < conv.sizes.size(); ++i) {
    const int64_t taps = *contraction.operand(1)->type.shape[i + 2].constant();
    // A pad that follows the size keeps the patches about centred, which is all that moments need.
    const int64_t pad = conv.pads[i].constant().value_or((taps - 1) * conv.dilations[i] / 2);
    geometry.axes.push_back({taps, conv.strides[i], conv.dilations[i], pad});
  }
  return geometry;
}

// A print's number is that of a source among the activations, or after those that of a layer.
Program printingActivations(const Job& job) {
  ValueMap copies;
  Program program = copyOf(job.program, copies);
  const Graph graph = job.graph.in(copies);
  std::multimap<const Value*, size_t> sources;
  for (size_t i = 0; i < graph.activations.size(); ++i) {
    if (graph.activations[i].isSource()) sources.emplace(graph.activations[i].value, i);
  }
  const auto print = [&](const Activation& activation, size_t number, Operation& next) {
    Builder builder(program, next);
    probe(prim::moveAxis(builder(activation.value), activation.axis, -1), number);
  };
  forEachBlock(program, [&](Block& block) {
    const Values* defined = &block.arguments();
    for (Operation* op : block.snapshot()) {
      for (const Value* value : *defined) {
        for (auto [source, end] = sources.equal_range(value); source != end; ++source) {
          print(graph.activations[source->second], source->second, *op);
        }
      }
      defined = &op->results();
      if (!prim::isContraction(*op)) continue;
      const auto layer = std::ranges::find(graph.layers, op->result(), &Layer::result);
      if (layer == graph.layers.end()) continue;
      print(graph.activations[layer->input],
            graph.activations.size() + (layer - graph.layers.begin()), *op);
    }
  });
  return program;
}

class Calibrator {
 public:
  explicit Calibrator(const Job& job) : job_(job), graph_(job.graph) {
    for (const Activation& activation : graph_.activations) {
      ranges_.emplace_back(activation.isSource() ? activation.channels.size() : 0);
    }
    for (const Layer& layer : graph_.layers) {
      const Operation& op = *layer.result->definingOp();
      weights_.push_back(weightMatricesOf(op));
      moments_.emplace_back(weights_.back(), patchGeometryOf(op));
    }
    result_.layers.resize(graph_.layers.size());
    result_.grids.resize(graph_.channelCount);
    result_.canShare.resize(graph_.activations.size());
  }

  Calibration run() {
    observeSamples();
    job_.progress.stage("rounding the weights", graph_.layers.size());
    for (size_t i = 0; i < graph_.layers.size(); ++i) result_.layers[i].obstacle = obstacleTo(i);
    chooseGrids();
    for (size_t i = 0; i < graph_.layers.size(); ++i) {
      if (result_.layers[i].obstacle.empty()) roundWeights(i);
      job_.progress.advance();
    }
    return std::move(result_);
  }

 private:
  int64_t sampleCount() const { return std::ssize(job_.calibrationSamples); }

  void observeSamples() {
    job_.progress.stage("compiling for calibration");
    Executable executable(printingActivations(job_), job_.machine,
                          std::bind_front(&Calibrator::observe, this));
    job_.progress.stage("calibrating", sampleCount());
    for (const Path& file : job_.calibrationSamples) {
      executable.run(job_.read(file));
      ++sample_;
      job_.progress.advance();
    }
  }

  void observe(size_t number, const pirc_tensor& tensor) {
    const std::span<const int64_t> shape(tensor.shape, tensor.rank);
    const std::span values(static_cast<const float*>(tensor.data), elementCount(shape));
    if (values.empty()) return;
    if (number < ranges_.size()) {
      ranges_[number].add(values, sample_);
    } else {
      observeLayer(number - ranges_.size(), values, shape);
    }
  }

  void observeLayer(size_t layer, std::span<const float> input, std::span<const int64_t> shape) {
    constexpr int64_t kPatches = 8192, kFewestPatches = 16, kMostPatches = 1024;
    const int64_t most =
        std::clamp(piecesOf(kPatches, sampleCount()), kFewestPatches, kMostPatches);
    const auto patches = static_cast<double>(moments_.at(layer).add(input.data(), shape, most));
    const WeightMatrices& weights = weights_[layer];
    // In the time that it takes to move an element, a core multiplies about this often.
    constexpr double kMoveCost = 8;
    const double moved =
        input.size() + weights.elements.size() + patches * weights.groups * weights.rows;
    result_.layers[layer].cost +=
        (patches * weights.elements.size() + kMoveCost * moved) / sampleCount();
  }

  std::string obstacleTo(size_t layer) const {
    if (!weights_[layer].areFinite()) return "the weights are not finite";
    if (result_.layers[layer].cost == 0) return "not run by any sample";
    for (const size_t source : graph_.activations[graph_.layers[layer].input].sources) {
      if (!ranges_[source].areModerate()) return "the input is huge or not finite in a sample";
      if (ranges_[source].areAllZero()) return "the input is zero in every sample";
    }
    return "";
  }

  // Each reader counts alike, whatever the size of its weights.
  std::vector<double> squaredGains() const {
    std::vector<double> squares(graph_.channelCount);
    for (size_t i = 0; i < graph_.layers.size(); ++i) {
      if (!result_.layers[i].obstacle.empty()) continue;
      const std::vector<float> gains = weights_[i].inputGains();
      double mean = 0;
      for (const double gain : gains) mean += gain * gain / gains.size();
      const Ints& channels = graph_.activations[graph_.layers[i].input].channels;
      for (size_t c = 0; mean > 0 && c < channels.size(); ++c) {
        squares[channels[c]] += std::pow(gains[c], 2) / mean;
      }
    }
    // So does a user that is no layer, such as a residual, which takes all channels alike.
    for (const Activation& activation : graph_.activations) {
      if (!activation.hasOtherUsers || graph_.activations[activation.sources[0]].keepsFloats) {
        continue;
      }
      for (const int64_t channel : activation.channels) squares[channel] += 1;
    }
    return squares;
  }

  void chooseGrids() {
    const std::vector<double> squares = squaredGains();
    for (size_t i = 0; i < graph_.activations.size(); ++i) {
      const Activation& source = graph_.activations[i];
      const ChannelRanges& ranges = ranges_[i];
      if (!source.isSource() || !ranges.areModerate() || ranges.areAllZero()) continue;
      const auto gainOf = [&](int64_t channel) -> float { return std::sqrt(squares[channel]); };
      const auto mixes = [&](size_t layer) {
        return weights_[layer].depth > weights_[layer].termsPerChannel;
      };
      std::ranges::copy(ranges.chooseGrids({mapTo(source.channels, gainOf),
                                            std::ranges::any_of(source.readers, mixes)}),
                        result_.grids.begin() + source.channels[0]);
      // Floats that stay in the cache are read faster than levels are made and widened.
      constexpr int64_t kCachedElements = 1 << 17;
      const int64_t elements = ranges.rowCount() * std::ssize(source.channels) / sampleCount();
      result_.canShare[i] = !source.keepsFloats && (!source.producer || elements > kCachedElements);
    }
  }

  void roundWeights(size_t index) {
    const Layer& layer = graph_.layers[index];
    LayerCalibration& result = result_.layers[index];
    result.weights = moments_[index].round(result_.scalesOf(graph_.activations[layer.input]));
    // A transposed convolution spreads its rows' sums over as many pixels as its strides make.
    const Operation& op = *layer.result->definingOp();
    const int64_t spread =
        op.is(prim::kConvTranspose) ? elementCount(prim::ConvGeometry::of(op).strides) : 1;
    result.biasCorrections =
        mapTo(result.weights.meanErrors, [&](float sum) { return sum / spread; });
  }

  const Job& job_;
  const Graph& graph_;
  size_t sample_ = 0;
  // For each activation, though only sources use theirs.
  std::vector<ChannelRanges> ranges_;
  // For each layer.
  std::vector<WeightMatrices> weights_;
  std::vector<PatchMoments> moments_;
  Calibration result_;
};

}  // namespace

std::vector<float> Calibration::scalesOf(const Activation& activation) const {
  return mapTo(activation.channels, [&](int64_t channel) { return grids[channel].scale; });
}

std::vector<float> Calibration::zerosOf(const Activation& activation) const {
  return mapTo(activation.channels, [&](int64_t channel) { return grids[channel].zero; });
}

WeightMatrices weightMatricesOf(const Operation& contraction) {
  const Literal& literal = prim::constantValue(*contraction.operand(1)->definingOp());
  const std::span elements(reinterpret_cast<const float*>(literal.bytes().data()), literal.count());
  const Ints& shape = literal.shape();
  if (contraction.is(prim::kMatmul)) return {elements, 1, shape[1], shape[0], 1, shape[1]};
  const int64_t groups = prim::ConvGeometry::of(contraction).groups;
  const int64_t taps = elementCount(std::span(shape).subspan(2));
  const int64_t outer = shape[0] / groups, inner = shape[1] * taps;
  if (contraction.is(prim::kConv)) return {elements, groups, outer, inner, inner, 1, taps, 1};
  // Each tap of a transposed convolution sums over the channels of one pixel.
  return {elements, groups, inner, outer, 1, inner, 1, taps};
}

Calibration calibrate(const Job& job) { return Calibrator(job).run(); }

}  // namespace pirc::quantizer
