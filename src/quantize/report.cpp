#include "quantize/report.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "support/text.h"

namespace pirc {
namespace {

using Json = nlohmann::ordered_json;

std::string jsonText(const Json& report) {
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json floatLayersJson(std::span<const quantizer::FloatLayer> layers) {
  Json left = Json::array();
  for (const auto& [location, reason] : layers) {
    left.push_back({{"layer", location.str()}, {"reason", reason}});
  }
  return left;
}

std::string floatLayersText(std::span<const quantizer::FloatLayer> layers) {
  std::string text;
  if (!layers.empty()) text += "Left in float:\n";
  std::vector<std::string> reasons;
  for (const auto& [location, reason] : layers) {
    if (!contains(reasons, reason)) reasons.push_back(reason);
  }
  for (const std::string& reason : reasons) {
    constexpr size_t kLineWidth = 100;
    std::string line = fmt::format("  {}:", reason);
    for (const quantizer::FloatLayer& layer : layers) {
      if (layer.reason != reason) continue;
      const std::string item = " " + layer.location.str();
      if (line.size() + item.size() >= kLineWidth) text += std::exchange(line, "   ") + '\n';
      line += item + ',';
    }
    line.back() = '\n';
    text += line;
  }
  return text;
}

}  // namespace

double QuantizationReport::error() const {
  double worst = 0;
  for (const MeasuredError& each : errors) worst = std::max(worst, each.error);
  return worst;
}

std::vector<std::string> QuantizationReport::warnings() const {
  std::vector<std::string> warnings;
  if (!unmeasurableSamples.empty()) {
    const size_t others = unmeasurableSamples.size() - 1;
    warnings.push_back(fmt::format(
        "in int8 the relative error is infinite on {}{}; see whether the float32 outputs are all "
        "zero or not finite there",
        unmeasurableSamples[0].string(),
        others > 0 ? " and " + counted(others, "other sample") : ""));
  }
  if (int8Layers == 0) {
    warnings.push_back(fmt::format(
        "nothing is quantised, so {} is the float model: {}", output.string(),
        floatLayers.empty() ? "it has no convolution or matmul" : "every layer stays in float"));
  } else if (samplesSetAside == 0) {
    warnings.emplace_back(
        "with one sample none can be set aside, so the error on other inputs is not known");
  }
  return warnings;
}

std::string QuantizationReport::text() const {
  std::string text = fmt::format(
      "Wrote {}, {} of text\n  weights  {}, from {}\n  layers   {} in int8, {} in float\n"
      "  samples  {} to calibrate, {} set aside\n  error    {:.3g} on {}; the limit is {}\n",
      output.string(), byteSizeText(fileBytes), byteSizeText(weightBytes),
      byteSizeText(floatWeightBytes), int8Layers, floatLayers.size(), calibrationSamples,
      samplesSetAside, error(), samplesSetAside > 0 ? "those set aside" : "that one", maxError);
  for (size_t i = 0; errors.size() > 1 && i < errors.size(); ++i) {
    text += fmt::format("           {:.3g} in {}\n", errors[i].error, errors[i].label);
  }
  return text + floatLayersText(floatLayers);
}

std::string QuantizationReport::json() const {
  Json measured = Json::array();
  for (const auto& [label, value] : errors) {
    measured.push_back({{"tensor", label}, {"error", value}});
  }
  const Json all = {{"error", error()},
                    {"errors", measured},
                    {"calibration_samples", calibrationSamples},
                    {"samples_set_aside", samplesSetAside},
                    {"int8_layers", int8Layers},
                    {"float_layers", floatLayersJson(floatLayers)},
                    {"file_bytes", fileBytes},
                    {"weight_bytes", weightBytes},
                    {"float_weight_bytes", floatWeightBytes}};
  return jsonText(all);
}

std::vector<std::string> WeightsReport::warnings() const {
  if (!trialFailure.empty()) {
    return {"the trial run failed, so the rounding is less accurate than it could be: " +
            trialFailure};
  }
  if (!matrices.empty()) return {};
  return {fmt::format(
      "nothing is quantised, so {} is the float model: {}", output.string(),
      floatLayers.empty() ? "it has no matrix of weights" : "every layer stays in float")};
}

std::string WeightsReport::text() const {
  std::string text = fmt::format("Wrote {}, {} of text\n  weights  {}, from {}\n", output.string(),
                                 byteSizeText(fileBytes), byteSizeText(weightBytes),
                                 byteSizeText(floatWeightBytes));
  for (const int bits : {4, 8}) {
    std::vector<Matrix> some = matrices;
    std::erase_if(some, [&](const Matrix& matrix) { return matrix.bits != bits; });
    if (some.empty()) continue;
    const Matrix& worst = *std::ranges::max_element(some, {}, &Matrix::error);
    text += fmt::format("  int{}     {} {}; the greatest relative error is {:.2g}, in {}\n", bits,
                        some.size(), some.size() == 1 ? "matrix" : "matrices", worst.error,
                        worst.location.str());
  }
  if (trialTokens > 0) {
    text +=
        fmt::format("  trial    {} random tokens showed which channels matter most\n", trialTokens);
  }
  return text + floatLayersText(floatLayers);
}

std::string WeightsReport::json() const {
  Json listed = Json::array();
  for (const Matrix& matrix : matrices) {
    listed.push_back({{"layer", matrix.location.str()},
                      {"rows", matrix.rows},
                      {"depth", matrix.depth},
                      {"bits", matrix.bits},
                      {"error", matrix.error}});
  }
  return jsonText({{"matrices", listed},
                   {"trial_tokens", trialTokens},
                   {"float_layers", floatLayersJson(floatLayers)},
                   {"file_bytes", fileBytes},
                   {"weight_bytes", weightBytes},
                   {"float_weight_bytes", floatWeightBytes}});
}

}  // namespace pirc
