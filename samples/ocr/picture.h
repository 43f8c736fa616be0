// A picture, and the parts of it that the models take.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "boxes.h"

using Colour = std::array<float, 3>;

// A byte becomes (byte * scale - mean) / deviation.
struct Normalisation {
  Colour mean = {0.5F, 0.5F, 0.5F};
  Colour deviation = {0.5F, 0.5F, 0.5F};
  float scale = 1.0F / 255;
  bool isRgb = false;  // else BGR
};

class Picture {
 public:
  // JPEG, PNG, BMP and others. Throws if the file cannot be read.
  explicit Picture(const char* path);

  Box whole() const { return {0, Point(float(width_), 0), Point(0, float(height_))}; }

  // Three planes of `height` by `width`. The box fills the first `filled` columns, and zeros the
  // rest.
  std::vector<float> planes(const Box& box, int height, int width, int filled,
                            const Normalisation& normalisation) const;

 private:
  Colour colourAt(Point point) const;

  int width_ = 0, height_ = 0;
  std::unique_ptr<unsigned char, void (*)(void*)> rgb_;
};
