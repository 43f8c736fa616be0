// The loops run across `kLanes` rows at once, so that they are vectorised without reordering any
// sum. Every machine then gives the same codes.
#include "quantize/group_rounding.h"

#include <array>
#include <bit>
#include <cmath>

#include "support/arithmetic.h"
#include "support/parallel.h"
#include "support/text.h"

namespace pirc::quantizer {
namespace {

// GCC would unroll a shorter loop, and then leave it scalar.
constexpr int64_t kLanes = 32;
using Lanes = std::array<float, kLanes>;
// One group of each of `kLanes` rows.
using Tile = std::vector<Lanes>;

// ---- Reading the weights

// The value of each pattern of 16 bits.
std::vector<float> everyValueOf(DType half) {
  const Literal patterns = Literal::ofInts(DType::Int16, {1 << 16}, sequence(0, 1 << 16));
  const Literal values(half, patterns.shape(), std::string(patterns.bytes()));
  return mapTo(values.reals(), [](double value) { return static_cast<float>(value); });
}

template <typename Stored, typename Widen>
Tile gatherTile(const WeightRows& rows, int64_t firstRow, int64_t first, int64_t size,
                Widen widen) {
  const int64_t rowStride = rows.isTransposed ? 1 : rows.depth();
  const int64_t stride = rows.isTransposed ? rows.count() : 1;
  const int64_t lanes = std::min(kLanes, rows.count() - firstRow);
  const int64_t length = std::min(size, rows.depth() - first);
  const Stored* corner = reinterpret_cast<const Stored*>(rows.stored.bytes().data()) +
                         firstRow * rowStride + first * stride;
  Tile tile(size);
  for (int64_t k = 0; k < length; ++k) {
    for (int64_t i = 0; i < lanes; ++i) tile[k][i] = widen(corner[i * rowStride + k * stride]);
  }
  return tile;
}

// With zeros past the ends.
Tile tileAt(const WeightRows& rows, int64_t firstRow, int64_t first, int64_t size) {
  const DType dtype = rows.stored.dtype();
  if (dtype == DType::Float32) {
    return gatherTile<float>(rows, firstRow, first, size, std::identity());
  }
  static const auto kFloat16 = everyValueOf(DType::Float16);
  static const auto kBFloat16 = everyValueOf(DType::BFloat16);
  const float* values = (dtype == DType::Float16 ? kFloat16 : kBFloat16).data();
  return gatherTile<uint16_t>(rows, firstRow, first, size,
                              [=](uint16_t bits) { return values[bits]; });
}

// ---- The levels. `kPeakLevels` are the levels that the search tries for a group's greatest
// weight.

struct EightBits {
  static constexpr float kGreatest = 128;
  // Each rounds the group in another way, and one of them happens to suit it.
  static constexpr std::array kPeakLevels = {-128.0F, -127.3F, -126.6F, -125.9F, -125.2F, -124.5F,
                                             -123.8F, -123.1F, -122.4F, -121.7F, -121.0F, -120.3F};

  static Lanes nearest(Lanes values) {
    // A float of this size has no fraction.
    constexpr float kWhole = 0x1.8p23F;
    for (float& value : values) value = std::clamp((value + kWhole) - kWhole, -128.0F, 127.0F);
    return values;
  }

  static void encode(const Tile& levels, int64_t lane, char* codes) {
    for (size_t k = 0; k < levels.size(); ++k) {
      codes[k] = static_cast<char>(static_cast<int8_t>(levels[k][lane]));
    }
  }
};

// A group's greatest weight, of either sign, falls near the first. The others lie densest where a
// bell curve puts most weights.
constexpr std::array<int64_t, 16> kFourBitLevels = {-32, -26, -21, -16, -12, -9, -6, -3,
                                                    0,   3,   6,   9,   13,  17, 22, 28};

class FourBits {
 public:
  static constexpr float kGreatest = 32;
  static constexpr std::array kPeakLevels = {-32.0F, -30.4F, -33.6F, -28.8F, -35.2F,
                                             -27.0F, -25.5F, 28.0F,  26.0F,  30.0F};

  FourBits() {
    for (int slot = 0; slot < kSlots; ++slot) {
      const auto distance = [&](int64_t level) { return std::abs(slotOf(level) - slot - 0.5); };
      const auto best = std::ranges::min_element(kFourBitLevels, {}, distance);
      levels_[slot] = static_cast<float>(*best);
      codes_[slot] = static_cast<int>(best - kFourBitLevels.begin());
    }
  }

  Lanes nearest(Lanes values) const {
    std::array<int, kLanes> slots{};
    for (int64_t i = 0; i < kLanes; ++i) {
      slots[i] = static_cast<int>(std::clamp(slotOf(values[i]), 0.0F, kSlots - 1.0F));
    }
    for (int64_t i = 0; i < kLanes; ++i) values[i] = levels_[slots[i]];
    return values;
  }

  void encode(const Tile& levels, int64_t lane, char* codes) const {
    const auto codeAt = [&](size_t k) { return codes_[static_cast<int>(slotOf(levels[k][lane]))]; };
    const size_t half = levels.size() / 2;
    for (size_t k = 0; k < half; ++k) {
      codes[k] = static_cast<char>(codeAt(k) | codeAt(k + half) << 4);
    }
  }

 private:
  // The levels are whole numbers, so the nearest is the same throughout each half unit.
  static constexpr int kSlots = 4 * static_cast<int>(kGreatest);
  static float slotOf(float value) { return 2 * (value + kGreatest); }

  std::array<float, kSlots> levels_{};
  std::array<int, kSlots> codes_{};
};

// ---- The scales

// At 8 bits the error is slight anyway, and half as many scales make a decoder 3% faster.
int64_t groupSizeFor(int bits, int64_t depth) {
  const bool padsNoMore = piecesOf(depth, kSmallestGroup) % 2 == 0;
  return bits == 8 && padsNoMore ? 2 * kSmallestGroup : kSmallestGroup;
}

// Float16 has more digits, and bfloat16 any range.
DType scaleTypeFor(std::span<const float> peaks, float greatestLevel) {
  const auto fits = [&](float peak) {
    return peak == 0 || (peak / greatestLevel >= 0x1p-17F && peak / greatestLevel <= 0x1p15F);
  };
  return std::ranges::all_of(peaks, fits) ? DType::Float16 : DType::BFloat16;
}

// To values that `dtype` holds exactly.
Lanes roundedScales(Lanes scales, DType dtype) {
  const uint32_t dropped = dtype == DType::Float16 ? 0x1fff : 0xffff;
  // Adding 0.75 leaves multiples of 2^-24, which is float16's step below its least normal number.
  const float leastNormal = dtype == DType::Float16 ? 0x1p-14F : 0;
  for (float& scale : scales) {
    const auto normal =
        std::bit_cast<float>((std::bit_cast<uint32_t>(scale) + dropped / 2) & ~dropped);
    const float subnormal = (scale + 0.75F) - 0.75F;
    scale = std::abs(scale) < leastNormal ? subnormal : normal;
  }
  return scales;
}

// Each try rounds the group at some scale, and then fits the scale to those levels by least
// squares.
template <typename Levels>
Lanes bestScales(Tile tile, const Levels& levels, const float* importance, DType scaleType) {
  Lanes peaks = {};
  for (const Lanes& weights : tile) {
    for (int64_t i = 0; i < kLanes; ++i) {
      peaks[i] = std::abs(weights[i]) > std::abs(peaks[i]) ? weights[i] : peaks[i];
    }
  }
  // All is measured in peaks from here on, so that no square overflows or vanishes.
  Lanes units = peaks;
  std::ranges::replace(units, 0, 1);
  for (Lanes& weights : tile) {
    for (int64_t i = 0; i < kLanes; ++i) weights[i] /= units[i];
  }

  Lanes best = {}, leastErrors{};
  leastErrors.fill(HUGE_VALF);
  for (const float peakLevel : Levels::kPeakLevels) {
    // Sums of products of the levels and of the residuals.
    Lanes levelLevel = {}, levelResidual = {}, residualResidual = {};
    for (size_t k = 0; k < tile.size(); ++k) {
      Lanes exact = tile[k];
      for (float& value : exact) value *= peakLevel;
      const Lanes rounded = levels.nearest(exact);
      for (int64_t i = 0; i < kLanes; ++i) {
        const float residual = exact[i] - rounded[i];
        levelLevel[i] += importance[k] * rounded[i] * rounded[i];
        levelResidual[i] += importance[k] * rounded[i] * residual;
        residualResidual[i] += importance[k] * residual * residual;
      }
    }
    Lanes scales{};
    for (int64_t i = 0; i < kLanes; ++i) {
      scales[i] = peaks[i] / peakLevel * (1 + levelResidual[i] / (levelLevel[i] + 1e-30F));
    }
    scales = roundedScales(scales, scaleType);
    for (int64_t i = 0; i < kLanes; ++i) {
      const float change = scales[i] / units[i] * peakLevel - 1;
      const float error =
          (residualResidual[i] + change * (change * levelLevel[i] - 2 * levelResidual[i])) /
          (peakLevel * peakLevel);
      best[i] = error < leastErrors[i] ? scales[i] : best[i];
      leastErrors[i] = std::min(leastErrors[i], error);
    }
  }
  return best;
}

template <typename Levels>
RoundedGroups roundTo(const Levels& levels, int bits, const WeightRows& rows,
                      std::span<const float> givenImportance) {
  const int64_t size = groupSizeFor(bits, rows.depth());
  const int64_t count = rows.count(), groups = piecesOf(rows.depth(), size);
  const int64_t groupBytes = size * bits / 8;
  const DType scaleType = scaleTypeFor(rowPeaks(rows), Levels::kGreatest);
  std::vector<float> importance(groups * size, 1);
  std::ranges::copy(givenImportance, importance.begin());

  std::string codes(count * groups * groupBytes, '\0');
  std::vector<double> scales(count * groups), squaredErrors(count), squaredWeights(count);
  parallelFor(piecesOf(count, kLanes), [&](size_t block) {
    const int64_t firstRow = static_cast<int64_t>(block) * kLanes;
    const int64_t lanes = std::min(kLanes, count - firstRow);
    std::array<double, kLanes> errorSums = {}, weightSums = {};
    for (int64_t group = 0; group < groups; ++group) {
      Tile tile = tileAt(rows, firstRow, group * size, size);
      const Lanes best = bestScales(tile, levels, &importance[group * size], scaleType);
      Lanes divisors = best;
      std::ranges::replace(divisors, 0, HUGE_VALF);
      for (Lanes& weights : tile) {
        Lanes rounded{};
        for (int64_t i = 0; i < kLanes; ++i) rounded[i] = weights[i] / divisors[i];
        rounded = levels.nearest(rounded);
        for (int64_t i = 0; i < kLanes; ++i) {
          const double weight = weights[i], error = weights[i] - rounded[i] * best[i];
          errorSums[i] += error * error;
          weightSums[i] += weight * weight;
        }
        weights = rounded;
      }
      for (int64_t i = 0; i < lanes; ++i) {
        const int64_t place = (firstRow + i) * groups + group;
        scales[place] = best[i];
        levels.encode(tile, i, &codes[place * groupBytes]);
      }
    }
    std::copy_n(errorSums.begin(), lanes, &squaredErrors[firstRow]);
    std::copy_n(weightSums.begin(), lanes, &squaredWeights[firstRow]);
  });
  return {{bits == 8 ? DType::Int8 : DType::UInt8, {count, groups, groupBytes}, std::move(codes)},
          Literal::ofReals(scaleType, {count, groups}, scales),
          bits == 8 ? Ints() : Ints(kFourBitLevels.begin(), kFourBitLevels.end()),
          std::accumulate(squaredErrors.begin(), squaredErrors.end(), 0.0),
          std::accumulate(squaredWeights.begin(), squaredWeights.end(), 0.0)};
}

}  // namespace

std::vector<float> rowPeaks(const WeightRows& rows) {
  std::vector<float> peaks;
  for (int64_t firstRow = 0; firstRow < rows.count(); firstRow += kLanes) {
    // Magnitudes are in the order of their bits, with NaN above all others.
    std::array<int32_t, kLanes> bits = {};
    for (int64_t first = 0; first < rows.depth(); first += kSmallestGroup) {
      for (const Lanes& weights : tileAt(rows, firstRow, first, kSmallestGroup)) {
        for (int64_t i = 0; i < kLanes; ++i) {
          bits[i] = std::max(bits[i], std::bit_cast<int32_t>(std::abs(weights[i])));
        }
      }
    }
    for (const int32_t each : bits) peaks.push_back(std::bit_cast<float>(each));
  }
  peaks.resize(rows.count());
  return peaks;
}

RoundedGroups roundGroups(const WeightRows& rows, int bits, std::span<const float> importance) {
  return bits == 8 ? roundTo(EightBits(), bits, rows, importance)
                   : roundTo(FourBits(), bits, rows, importance);
}

}  // namespace pirc::quantizer
