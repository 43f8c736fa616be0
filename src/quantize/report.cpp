#include "quantize/report.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "support/text.h"

namespace pirc {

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
  if (!floatLayers.empty()) text += "Left in float:\n";
  std::vector<std::string> reasons;
  for (const auto& [location, reason] : floatLayers) {
    if (!contains(reasons, reason)) reasons.push_back(reason);
  }
  for (const std::string& reason : reasons) {
    constexpr size_t kLineWidth = 100;
    std::string line = fmt::format("  {}:", reason);
    for (const quantizer::FloatLayer& layer : floatLayers) {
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

std::string QuantizationReport::json() const {
  using Json = nlohmann::ordered_json;
  Json measured = Json::array(), left = Json::array();
  for (const auto& [label, value] : errors) {
    measured.push_back({{"tensor", label}, {"error", value}});
  }
  for (const auto& [location, reason] : floatLayers) {
    left.push_back({{"layer", location.str()}, {"reason", reason}});
  }
  const Json all = {{"error", error()},
                    {"errors", measured},
                    {"calibration_samples", calibrationSamples},
                    {"samples_set_aside", samplesSetAside},
                    {"int8_layers", int8Layers},
                    {"float_layers", left},
                    {"file_bytes", fileBytes},
                    {"weight_bytes", weightBytes},
                    {"float_weight_bytes", floatWeightBytes}};
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace pirc
