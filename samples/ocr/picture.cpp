#include "picture.h"

#include <stb/stb_image.h>

#include <algorithm>
#include <stdexcept>
#include <string>

Picture::Picture(const char* path)
    : rgb_(stbi_load(path, &width_, &height_, nullptr, 3), stbi_image_free) {
  if (!rgb_) throw std::runtime_error(std::string(path) + ": " + stbi_failure_reason());
}

// Bilinear. Outside the picture, its edge goes on.
Colour Picture::colourAt(Point point) const {
  const float x = std::clamp(point.real() - 0.5F, 0.0F, float(width_ - 1));
  const float y = std::clamp(point.imag() - 0.5F, 0.0F, float(height_ - 1));
  Colour colour = {};
  for (const int row : {int(y), int(y) + 1}) {
    for (const int column : {int(x), int(x) + 1}) {
      const float weight = (1 - std::abs(y - float(row))) * (1 - std::abs(x - float(column)));
      if (weight == 0) continue;
      const unsigned char* pixel = rgb_.get() + 3 * (size_t(row) * width_ + column);
      for (int i = 0; i < 3; ++i) colour[i] += weight * float(pixel[i]);
    }
  }
  return colour;
}

std::vector<float> Picture::planes(const Box& box, int height, int width, int filled,
                                   const Normalisation& normalisation) const {
  const auto& [mean, deviation, scale, isRgb] = normalisation;
  std::vector<float> result(size_t{3} * height * width);
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < filled; ++x) {
      const Colour colour =
          colourAt(box.at((float(x) + 0.5F) / float(filled), (float(y) + 0.5F) / float(height)));
      for (int i = 0; i < 3; ++i) {
        result[(size_t(i) * height + y) * width + x] =
            (colour[isRgb ? i : 2 - i] * scale - mean[i]) / deviation[i];
      }
    }
  }
  return result;
}
