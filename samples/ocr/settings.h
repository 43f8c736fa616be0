// What each model expects around it: from its inference.yml, or else PaddleOCR's defaults.
#pragma once

#include <string>
#include <vector>

#include "boxes.h"
#include "picture.h"

// The text of each file, or "" if there is none.
struct ModelFiles {
  const char* detectorYaml;
  const char* classifierYaml;
  const char* recogniserYaml;
  const char* dictionary;
};
extern const ModelFiles kModelFiles;

struct Settings {
  explicit Settings(const ModelFiles& files);

  Normalisation detectorInput = {{0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}};
  BoxThresholds boxThresholds;
  Normalisation classifierInput;
  bool classifierKeepsAspect = true;
  Normalisation recogniserInput;
  // By class. The first is the blank, and the last a space.
  std::vector<std::string> characters = {""};
};
