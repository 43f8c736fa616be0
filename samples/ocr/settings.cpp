#include "settings.h"

#include <yaml-cpp/yaml.h>

#include <sstream>

namespace {

YAML::Node transformNamed(YAML::Node model, const char* name) {
  for (YAML::Node transform : model["PreProcess"]["transform_ops"]) {
    if (transform[name]) return transform[name];
  }
  return {};
}

// A number, or a fraction such as `1./255.`.
float fraction(const std::string& text) {
  const size_t slash = text.find('/');
  return std::stof(text) / (slash == std::string::npos ? 1 : std::stof(text.substr(slash + 1)));
}

void readNormalisation(const YAML::Node& model, Normalisation& input) {
  if (model.IsNull()) return;
  // The files that do not name an order come from PaddleClas, which works in RGB.
  input.isRgb = transformNamed(model, "DecodeImage")["img_mode"].as<std::string>("RGB") == "RGB";
  YAML::Node normalise = transformNamed(model, "NormalizeImage");
  if (normalise["mean"]) input.mean = normalise["mean"].as<Colour>();
  if (normalise["std"]) input.deviation = normalise["std"].as<Colour>();
  if (normalise["scale"]) input.scale = fraction(normalise["scale"].Scalar());
}

std::vector<std::string> linesOf(const std::string& text) {
  std::istringstream stream(text);
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  const std::string byteOrderMark = "\xef\xbb\xbf";
  if (text.rfind(byteOrderMark, 0) == 0) lines.front().erase(0, byteOrderMark.size());
  return lines;
}

}  // namespace

Settings::Settings(const ModelFiles& files) {
  YAML::Node detector = YAML::Load(files.detectorYaml);
  readNormalisation(detector, detectorInput);
  YAML::Node boxes = detector["PostProcess"];
  boxThresholds.pixel = boxes["thresh"].as<float>(boxThresholds.pixel);
  boxThresholds.box = boxes["box_thresh"].as<float>(boxThresholds.box);
  boxThresholds.growth = boxes["unclip_ratio"].as<float>(boxThresholds.growth);

  const YAML::Node classifier = YAML::Load(files.classifierYaml);
  readNormalisation(classifier, classifierInput);
  classifierKeepsAspect = !transformNamed(classifier, "ResizeImage").IsMap();

  YAML::Node recogniser = YAML::Load(files.recogniserYaml);
  readNormalisation(recogniser, recogniserInput);
  for (const std::string& line : linesOf(files.dictionary)) characters.push_back(line);
  if (characters.size() == 1) {
    for (const YAML::Node& entry : recogniser["PostProcess"]["character_dict"]) {
      characters.push_back(entry.Scalar());
    }
  }
  characters.emplace_back(" ");
}
