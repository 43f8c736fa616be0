// The ops that quantisation leaves in a program. Their levels are floats, as Paddle's own are.
#include <cmath>

#include "ops/paddle/declaration.h"
#include "ops/paddle/indexing.h"
#include "ops/paddle/math.h"
#include "ops/prim.h"
#include "ops/prim/round_to_levels.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

// The largest quantised value.
double largestLevel(int64_t bits) {
  constexpr int64_t kMostBits = 16;
  if (bits < 1 || bits > kMostBits) fail("{} bits are not from 1 to {}", bits, kMostBits);
  return std::ldexp(1, static_cast<int>(bits) - 1) - 1;
}

// The order of the products is Paddle's, since it decides which way a near tie goes.
Tensor quantizeTo(const Call& c, Tensor scale, double levels) {
  const Tensor nudged = scale + 1e-6;
  const Tensor factor = (1 / select(isLess(1e-30, scale), scale, nudged)) * levels;
  const bool toEven = c.integer("round_type") == 0;
  if (c.x().dtype() != DType::Float32 || levels < 0 || levels > INT8_MAX) {
    if (toEven) return clamp(apply(ScalarOp::RoundEven, {c.x() * factor}), -levels - 1, levels);
    return roundHalfAway(clamp(c.x(), 0 - scale, scale) * factor);
  }
  const int highest = static_cast<int>(levels);
  if (toEven) return roundToLevels(c.x() * factor, {{-highest - 1, highest}, prim::Ties::ToEven});
  // Paddle clips at the scale first. That is clipping at the last level, unless the scale is 0.
  const Tensor scaled = c.x() * select(isAtMost(scale, 1e-30), 0, factor);
  return roundToLevels(scaled, {{-highest, highest}, prim::Ties::AwayFromZero});
}

Tensor toLevels(const Call& c, Tensor scale) {
  return quantizeTo(c, scale, largestLevel(c.integer("bit_length")));
}

Tensor quantizeAndRestore(const Call& c, Tensor scale) {
  return toLevels(c, scale) * scale / largestLevel(c.integer("bit_length"));
}

using Quantizer = Tensor (*)(const Call&, Tensor scale);

Results byLargest(Quantizer quantizer, bool perChannel, const Call& c) {
  Ints axes = sequence(0, c.x().rank());
  if (perChannel) std::erase(axes, c.x().axis(c.integer("quant_axis")));
  const Tensor scale = reduce(abs(c.x()), ScalarOp::Max, axes);
  return {quantizer(c, scale), flattened(scale)};
}

void requireInference(const Call& c) {
  if (!c.flag("is_test")) unsupported("updating a scale in training mode");
}

Results byStoredScale(Quantizer quantizer, const Call& c) {
  requireInference(c);
  return {quantizer(c, reshape(c.tensor("in_scale"), {})), c.tensor("in_scale")};
}

bool updatesScale(const Flags& flag) { return !flag("is_test"); }

Results observeScale(const Call& c) {
  if (c.flag("is_test") || !c.has("in_state") || !c.has("in_accum")) return c.x();
  const Tensor largest = reshape(reduce(abs(c.x()), ScalarOp::Max, sequence(0, c.x().rank())), {});
  const Tensor weight = c.tensor("in_state") * c.real("moving_rate") + 1;
  const Tensor sum = c.tensor("in_accum") * c.real("moving_rate") + cast(largest, weight.dtype());
  return {c.x(), sum / weight, weight, sum};
}

Tensor perChannel(Tensor scales, Tensor x, int64_t axis) {
  return alongAxis(reshape(scales, {x.dim(axis)}), x.axis(axis), x.rank());
}

// One scale for each channel of a weight, or those and one for the input that it was applied to.
Tensor dequantizeChannels(const Call& c) {
  const Tensors scales = c.tensors("scales");
  const Ints bits = c.ints("quant_bits");
  if (scales.size() > 2 || bits.size() < scales.size()) {
    fail("takes one or two scales, and a number of bits for each");
  }
  if (scales.size() == 1) {
    return c.x() * perChannel(scales[0], c.x(), c.integer("quant_axis")) / largestLevel(bits[0]);
  }
  const Tensor scaled = c.x() * perChannel(scales[0], c.x(), c.integer("x_num_col_dims"));
  return scaled * reshape(scales[1], {}) / (largestLevel(bits[0]) * largestLevel(bits[1]));
}

// Paddle's kernels are symmetric: they read neither the zero point nor `qmin`.
Tensor convertLinearly(bool quantizes, const Call& c) {
  if (quantizes) requireInference(c);
  if (c.flag("only_observer")) return c.x();
  const int64_t axis = c.integer("quant_axis");
  const Tensor stored = c.tensor("scale");
  const Tensor scale = axis < 0 ? reshape(stored, {}) : perChannel(stored, c.x(), axis);
  const double levels = c.has("qmax") ? c.real("qmax") : largestLevel(c.integer("bit_length"));
  if (!quantizes) return cast(c.x(), scale.dtype()) * scale / levels;
  constexpr double kLargestFloat8[] = {448, 57344};
  if (contains(kLargestFloat8, levels)) unsupported("quantising to 8-bit floats");
  return quantizeTo(c, scale, levels);
}

constexpr std::string_view kRounding = "int bit_length=8, int round_type=1";
constexpr std::string_view kAverages =
    "Tensor? in_accum, Tensor? in_state, float moving_rate=0.9, bool is_test=false";
constexpr std::string_view kResults = "Tensor(out), Tensor(scale_out)";
constexpr std::string_view kAverageSlots =
    "InAccum=in_accum, InState=in_state, OutScale=scale_out, OutState=state_out, "
    "OutAccum=accum_out";
constexpr std::string_view kStatistics = "scale_out, state_out, accum_out";

void declareFakes(Declarer& ops, std::string_view verb, Quantizer quantizer) {
  std::string name = fmt::format("fake_{}_abs_max", verb);
  ops.define(name, fmt::format("Tensor x, {} -> {}", kRounding, kResults))
      .legacy(name, "OutScale=scale_out")
      .expands(std::bind_front(byLargest, quantizer, false));

  name = fmt::format("fake_{}_moving_average_abs_max", verb);
  ops.define(name, fmt::format("Tensor x, Tensor in_scale, {}, {} "
                               "-> {}, Tensor(state_out), Tensor(accum_out)",
                               kAverages, kRounding, kResults))
      .legacy(name, fmt::format("InScale=in_scale, {}", kAverageSlots))
      .updates(kStatistics, updatesScale)
      .expands(std::bind_front(byStoredScale, quantizer));
}

}  // namespace

void declareQuantization(Declarer& ops) {
  declareFakes(ops, "quantize", toLevels);
  declareFakes(ops, "quantize_dequantize", quantizeAndRestore);

  ops.define("fake_channel_wise_quantize_dequantize_abs_max",
             fmt::format("Tensor x, {}, int quant_axis=0 -> {}", kRounding, kResults))
      .legacy("fake_channel_wise_quantize_dequantize_abs_max", "OutScale=scale_out")
      .expands(std::bind_front(byLargest, quantizeAndRestore, true));

  ops.define("fake_quantize_range_abs_max",
             fmt::format("Tensor x, Tensor in_scale, Tensor? iter, int window_size=10000, "
                         "bool is_test=false, {} -> {}, Tensor(scales_out)",
                         kRounding, kResults))
      .legacy("fake_quantize_range_abs_max",
              "InScale=in_scale, OutScale=scale_out, OutScales=scales_out")
      .updates("scale_out, scales_out", updatesScale)
      .expands(std::bind_front(byStoredScale, toLevels));

  ops.define("moving_average_abs_max_scale",
             fmt::format("Tensor x, {} -> {}, Tensor(state_out), Tensor(accum_out)", kAverages,
                         kResults))
      .legacy("moving_average_abs_max_scale", kAverageSlots)
      .updates(kStatistics, updatesScale)
      .expands(observeScale);

  ops.define("fake_dequantize_max_abs", "Tensor x, Tensor scale, float max_range -> Tensor(out)")
      .legacy("fake_dequantize_max_abs")
      .expands([](const Call& c) {
        return c.x() * reshape(c.tensor("scale"), {}) / c.real("max_range");
      });

  ops.define("fake_channel_wise_dequantize_max_abs",
             "Tensor x, Tensor[] scales, int[] quant_bits=[8], int quant_axis=0, "
             "int x_num_col_dims=1 -> Tensor(out)")
      .legacy("fake_channel_wise_dequantize_max_abs")
      .expands(dequantizeChannels);

  for (const std::string name : {"quantize_linear", "dequantize_linear"}) {
    ops.define(name,
               "Tensor x, Tensor scale, Tensor? zero_point, Tensor? in_accum, Tensor? in_state, "
               "int quant_axis=0, int bit_length=8, int? qmin, int? qmax, int round_type=0, "
               "bool is_test=true, bool only_observer=false, float moving_rate=0.9 "
               "-> Tensor(y), Tensor(state_out), Tensor(accum_out), Tensor(scale_out)")
        .legacy(name, fmt::format("ZeroPoint=zero_point, {}", kAverageSlots))
        .updates(
            kStatistics,
            [name](const Flags& flag) { return name == "quantize_linear" && updatesScale(flag); })
        .expands(std::bind_front(convertLinearly, name == "quantize_linear"));
  }
}

}  // namespace pirc::paddle
