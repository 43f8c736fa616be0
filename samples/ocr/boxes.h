// From a detector's map of probabilities to boxes around the text.
#pragma once

#include <complex>
#include <vector>

// x is the real part, and y, which points down, the imaginary part.
using Point = std::complex<float>;

// A parallelogram: the corner where reading starts, and the two sides from there.
struct Box {
  Point corner, along, down;

  Point at(float u, float v) const { return corner + u * along + v * down; }
  float aspect() const { return std::abs(along) / std::abs(down); }
  Box upsideDown() const { return {at(1, 1), -along, -down}; }
};

struct BoxThresholds {
  float pixel = 0.3F;  // the probability from which a pixel is text
  float box = 0.6F;    // the mean probability that a patch of such pixels needs
  // The detector marks a shrunken core of each line. Its box grows by this * area / perimeter.
  float growth = 1.5F;
};

// In reading order. Each pixel of the map covers `pixelSize` of the picture.
std::vector<Box> findBoxes(const float* map, int width, int height, Point pixelSize,
                           const BoxThresholds& thresholds);
