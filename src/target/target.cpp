#include "target/target.h"

#include <algorithm>

#include "support/arithmetic.h"

namespace pirc {
namespace {

struct PrecisionInfo {
  Precision precision;
  std::string_view name;
  DType factors;
  int oldestArchitecture;
};

const PrecisionInfo& infoOf(Precision precision) {
  static constexpr PrecisionInfo kPrecisions[] = {{Precision::Fp32, "fp32", DType::Float32, 70},
                                                  {Precision::Tf32, "tf32", DType::Float32, 80},
                                                  {Precision::Fp16, "fp16", DType::Float16, 75},
                                                  {Precision::Bf16, "bf16", DType::BFloat16, 80}};
  return *std::ranges::find(kPrecisions, precision, &PrecisionInfo::precision);
}

// A row of a panel is one line of a GPU's caches, unless that would pad the columns by over an
// eighth. There is no interleave, since `ldmatrix` transposes as it loads.
int64_t gpuPanelWidth(DType factors, DimExpr columns) {
  constexpr int64_t kLineBytes = 128, kNarrowest = 16;
  const std::optional<int64_t> count = columns.constant();
  if (!count) return kNarrowest;
  int64_t width =
      std::min(kLineBytes / static_cast<int64_t>(sizeOf(factors)), PackedLayout::kWidestPanel);
  while (width > kNarrowest && 8 * (piecesOf(*count, width) * width - *count) > *count) width /= 2;
  return width;
}

}  // namespace

std::string_view nameOf(Precision precision) { return infoOf(precision).name; }
DType factorTypeOf(Precision precision) { return infoOf(precision).factors; }
int oldestArchitectureFor(Precision precision) { return infoOf(precision).oldestArchitecture; }

Caches Target::caches() const {
  Caches least = instructionSets.front().core.caches;
  for (const InstructionSet& set : instructionSets) {
    least.firstLevel = std::min(least.firstLevel, set.core.caches.firstLevel);
    least.secondLevel = std::min(least.secondLevel, set.core.caches.secondLevel);
  }
  return least;
}

DType Target::quantizedActivationType() const {
  return platform.family == CpuFamily::X86_64 ? DType::UInt8 : DType::Int8;
}

PackedLayout Target::packedLayout(const ContractionTypes& types, DimExpr depth,
                                  DimExpr columns) const {
  if (isCuda()) {
    const bool isNarrowed = types.right == DType::Float32;
    return {gpuPanelWidth(isNarrowed ? factorTypeOf(precision) : types.right, columns)};
  }
  if (!types.areNarrow()) return {PackedLayout::kCpuPanel};
  // A lane's factors fill a 32-bit word. Only a depth that is known can be padded to that.
  const auto interleave = static_cast<int64_t>(sizeof(int32_t) / sizeOf(types.right));
  return {PackedLayout::kCpuPanel,
          depth.constant() || mod(depth, interleave) == 0 ? interleave : 1};
}

std::optional<int64_t> Target::groupedPanelWidth() const {
  // On a GPU, a panel's scales then fill a sector.
  return PackedLayout::kCpuPanel;
}

Target portableTarget(const Platform& platform, Device device, Precision precision) {
  Target target = {platform, device, portableInstructionSets(platform.family), {}, precision};
  if (target.isCpu()) return target;
  target.instructionSets = {target.instructionSets.back()};
  for (const int number : {75, 80, 90}) {
    if (number >= oldestArchitectureFor(precision)) {
      target.gpuArchitectures.push_back({number, false});
    }
  }
  return target;
}

}  // namespace pirc
