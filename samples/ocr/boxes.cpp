#include "boxes.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace {

// Takes the pixels that are connected to (x, y) out of `isText`.
std::vector<Point> takePatch(std::vector<bool>& isText, int width, int height, int x, int y) {
  std::vector<Point> patch;
  const auto take = [&](int column, int row) {
    if (column < 0 || column >= width || row < 0 || row >= height) return;
    if (isText[row * width + column]) patch.emplace_back(column, row);
    isText[row * width + column] = false;
  };
  take(x, y);
  for (size_t visited = 0; visited < patch.size();) {
    const Point pixel = patch[visited++];
    for (const int dy : {-1, 0, 1}) {
      for (const int dx : {-1, 0, 1}) take(int(pixel.real()) + dx, int(pixel.imag()) + dy);
    }
  }
  return patch;
}

// By Andrew's monotone chain: the lower half, then the upper.
std::vector<Point> convexHull(std::vector<Point> points) {
  std::sort(points.begin(), points.end(), [](Point a, Point b) {
    return std::pair(a.real(), a.imag()) < std::pair(b.real(), b.imag());
  });
  std::vector<Point> hull;
  for (int half = 0; half < 2; ++half) {
    const size_t start = hull.size();
    for (const Point point : points) {
      while (hull.size() >= start + 2 &&
             (std::conj(hull.back() - hull.rbegin()[1]) * (point - hull.back())).imag() <= 0) {
        hull.pop_back();
      }
      hull.push_back(point);
    }
    hull.pop_back();
    std::reverse(points.begin(), points.end());
  }
  return hull;
}

Box boundsAlong(const std::vector<Point>& points, Point direction) {
  constexpr float kFar = std::numeric_limits<float>::max();
  Point low(kFar, kFar), high = -low;
  for (const Point point : points) {
    const Point turned = point * std::conj(direction);
    low = {std::min(low.real(), turned.real()), std::min(low.imag(), turned.imag())};
    high = {std::max(high.real(), turned.real()), std::max(high.imag(), turned.imag())};
  }
  const Point size = high - low;
  return {low * direction, size.real() * direction, Point(0, size.imag()) * direction};
}

float areaOf(const Box& box) { return std::abs(box.along) * std::abs(box.down); }

// The smallest rectangle shares a side with the hull.
Box smallestRectangle(const std::vector<Point>& points) {
  const std::vector<Point> hull = convexHull(points);
  Box best = boundsAlong(points, 1);
  for (size_t i = 0; i < hull.size(); ++i) {
    Point side = hull[(i + 1) % hull.size()] - hull[i];
    while (side.real() < std::abs(side.imag())) side *= Point(0, 1);
    const Box box = boundsAlong(hull, side / std::abs(side));
    if (areaOf(box) < areaOf(best)) best = box;
  }
  return best;
}

Box grown(const Box& box, float growth) {
  const float length = std::abs(box.along), height = std::abs(box.down);
  const float margin = growth * areaOf(box) / (2 * (length + height));
  const Point along = box.along * (margin / length), down = box.down * (margin / height);
  return {box.corner - along - down, box.along + 2.0F * along, box.down + 2.0F * down};
}

Box inPicture(const Box& box, Point pixelSize) {
  const auto scaled = [&](Point point) {
    return Point(point.real() * pixelSize.real(), point.imag() * pixelSize.imag());
  };
  const Box result = {scaled(box.corner + Point(0.5F, 0.5F)), scaled(box.along), scaled(box.down)};
  constexpr float kColumnAspect = 1 / 1.5F;
  if (result.aspect() > kColumnAspect) return result;
  return {result.at(1, 0), result.down, -result.along};
}

// A line is the boxes whose centres lie within half the height of its highest.
void sortForReading(std::vector<Box>& boxes) {
  const auto centre = [](const Box& box) { return box.at(0.5F, 0.5F); };
  std::sort(boxes.begin(), boxes.end(),
            [&](const Box& a, const Box& b) { return centre(a).imag() < centre(b).imag(); });
  for (auto line = boxes.begin(); line != boxes.end();) {
    const float limit = centre(*line).imag() + std::abs(line->down) / 2;
    const auto end =
        std::find_if(line, boxes.end(), [&](const Box& box) { return centre(box).imag() > limit; });
    std::sort(line, end,
              [&](const Box& a, const Box& b) { return centre(a).real() < centre(b).real(); });
    line = end;
  }
}

}  // namespace

std::vector<Box> findBoxes(const float* map, int width, int height, Point pixelSize,
                           const BoxThresholds& thresholds) {
  constexpr float kLeastSide = 3;
  std::vector<bool> isText(size_t(width) * height);
  for (size_t i = 0; i < isText.size(); ++i) isText[i] = map[i] > thresholds.pixel;

  std::vector<Box> boxes;
  for (int i = 0; i < width * height; ++i) {
    if (!isText[i]) continue;
    const std::vector<Point> patch = takePatch(isText, width, height, i % width, i / width);
    float sum = 0;
    for (const Point pixel : patch) sum += map[int(pixel.imag()) * width + int(pixel.real())];
    const Box core = smallestRectangle(patch);
    if (sum < thresholds.box * float(patch.size())) continue;
    if (std::min(std::abs(core.along), std::abs(core.down)) < kLeastSide) continue;
    boxes.push_back(inPicture(grown(core, thresholds.growth), pixelSize));
  }
  sortForReading(boxes);
  return boxes;
}
