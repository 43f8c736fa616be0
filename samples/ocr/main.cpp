// ocr PICTURE: prints a line for each piece of text, with its corners, a confidence and the text.
// ocr --samples FOLDER PICTURE...: also keeps what the models were given, for `pirc quantize`.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <pirc/runtime.hpp>
#include <string_view>

#include "classifier.h"
#include "detector.h"
#include "recogniser.h"
#include "sample_files.h"
#include "settings.h"

namespace {

struct Reading {
  std::string text;
  float confidence = 0;
};

// The size that the model fixes for an axis of its input, if it fixes one.
int inputSize(const pirc_model* model, int axis, int otherwise) {
  const int64_t size = pirc_input_info(model, 0)->shape[axis];
  return size < 0 ? otherwise : int(size);
}

int widthAt(const Box& box, int height) { return int(std::ceil(box.aspect() * float(height))); }

struct Model {
  Model(const char* role, const pirc_model* model)
      : role(role), inputName(pirc_input_info(model, 0)->name), context(model) {}

  std::string role, inputName;
  pirc::Context context;
};

class Reader {
 public:
  // With a null `sampleFolder`, no samples are kept.
  Reader(const char* path, const char* sampleFolder)
      : picture_(path), stem_(std::filesystem::path(path).stem()), sampleFolder_(sampleFolder) {}

  std::vector<Box> detect() {
    constexpr float kLongestSide = 960, kStep = 32;
    const Point size = picture_.whole().at(1, 1);
    const float scale = std::min(1.0F, kLongestSide / std::max(size.real(), size.imag()));
    const auto rounded = [&](float side) {
      return int(std::max(1.0F, std::round(side * scale / kStep)) * kStep);
    };
    const int width = rounded(size.real()), height = rounded(size.imag());
    const auto planes =
        picture_.planes(picture_.whole(), height, width, width, settings_.detectorInput);
    const pirc::Tensor map = run(detector_, planes, height, width);
    if (map.rank != 4 || map.shape[2] != height || map.shape[3] != width) {
      throw std::runtime_error("the DETECTOR model gives no map of the picture");
    }
    const Point pixelSize(size.real() / float(width), size.imag() / float(height));
    return findBoxes(map.values<float>().data(), width, height, pixelSize, settings_.boxThresholds);
  }

  Box upright(const Box& box) {
    constexpr float kSure = 0.9F;
    const int height = inputSize(classifier_model(), 2, 80);
    const int width = inputSize(classifier_model(), 3, 160);
    const int filled =
        settings_.classifierKeepsAspect ? std::min(widthAt(box, height), width) : width;
    const auto planes = picture_.planes(box, height, width, filled, settings_.classifierInput);
    const auto turned = run(classifier_, planes, height, width);
    if (turned.values<float>().size() != 2) {
      throw std::runtime_error("the CLASSIFIER model does not choose between 0 and 180 degrees");
    }
    return turned.values<float>()[1] > kSure ? box.upsideDown() : box;
  }

  Reading recognise(const Box& box) {
    // Recognisers are trained on lines that are padded to this width.
    constexpr int kLeastWidth = 320;
    const int height = inputSize(recogniser_model(), 2, 48);
    const int filled = widthAt(box, height), width = std::max(filled, kLeastWidth);
    const auto planes = picture_.planes(box, height, width, filled, settings_.recogniserInput);
    return decode(run(recogniser_, planes, height, width));
  }

 private:
  pirc::Tensor run(Model& model, const std::vector<float>& planes, int height, int width) const {
    const pirc::Tensor input(planes, {1, 3, height, width});
    if (sampleFolder_) {
      writeSample(std::filesystem::path(sampleFolder_) / model.role, stem_, model.inputName, input);
    }
    return model.context.run({input})[0];
  }

  // The likeliest class of each column, without repeats and blanks.
  Reading decode(const pirc::Tensor& columns) const {
    const size_t classes = settings_.characters.size();
    if (columns.rank != 3 || size_t(columns.shape[2]) != classes) {
      throw std::runtime_error("the dictionary, of " + std::to_string(classes - 2) +
                               " characters, is not that of the RECOGNISER model");
    }
    const pirc::Span<const float> scores = columns.values<float>();
    Reading reading;
    float kept = 0;
    std::ptrdiff_t previous = 0;
    for (const float* column = scores.begin(); column != scores.end(); column += classes) {
      const std::ptrdiff_t best = std::max_element(column, column + classes) - column;
      if (best != 0 && best != previous) {
        reading.text += settings_.characters[best];
        reading.confidence += (column[best] - reading.confidence) / ++kept;
      }
      previous = best;
    }
    return reading;
  }

  Picture picture_;
  std::string stem_;
  const char* sampleFolder_;
  Settings settings_{kModelFiles};
  Model detector_{"detector", detector_model()};
  Model classifier_{"classifier", classifier_model()};
  Model recogniser_{"recogniser", recogniser_model()};
};

void printText(const char* path, const char* sampleFolder) {
  constexpr float kLeastConfidence = 0.5F;
  Reader reader(path, sampleFolder);
  for (const Box& found : reader.detect()) {
    const Box box = reader.upright(found);
    const Reading reading = reader.recognise(box);
    if (reading.confidence < kLeastConfidence) continue;
    for (const Point corner : {box.at(0, 0), box.at(1, 0), box.at(1, 1), box.at(0, 1)}) {
      std::printf("%ld,%ld\t", std::lround(corner.real()), std::lround(corner.imag()));
    }
    std::printf("%.2f\t%s\n", reading.confidence, reading.text.c_str());
  }
}

}  // namespace

int main(int argc, char** argv) {
  const bool keepsSamples = argc > 1 && std::string_view(argv[1]) == "--samples";
  if (keepsSamples ? argc < 4 : argc != 2) {
    std::fputs("usage: ocr PICTURE\n       ocr --samples FOLDER PICTURE...\n", stderr);
    return 2;
  }
  try {
    const char* sampleFolder = keepsSamples ? argv[2] : nullptr;
    for (int i = keepsSamples ? 3 : 1; i < argc; ++i) printText(argv[i], sampleFolder);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ocr: %s\n", error.what());
    return EXIT_FAILURE;
  }
}
