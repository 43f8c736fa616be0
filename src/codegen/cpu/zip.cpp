#include "codegen/cpu/zip.h"

#include "support/text.h"

namespace pirc::cpu {
namespace {

// Alternates runs of `run` lanes, from the half of each chunk that starts at `first`.
loop::Ref zipHalves(loop::Builder& builder, loop::Ref a, loop::Ref b, int run, int first) {
  const loop::ValueType type = builder.typeOf(a);
  const int chunk = lanesInChunk(type.dtype);
  std::vector<int> picks;
  for (int start = 0; start < type.lanes; start += run) {
    if (start % chunk < first || start % chunk >= first + chunk / 2) continue;
    for (const int source : {0, type.lanes}) {
      for (int lane = start; lane < start + run; ++lane) picks.push_back(source + lane);
    }
  }
  return builder.shuffle(a, b, std::move(picks));
}

}  // namespace

int lanesInChunk(DType dtype) {
  return kChunkBytes / static_cast<int>(isHalf(dtype) ? sizeof(float) : sizeOf(dtype));
}

loop::Refs zipChunks(loop::Builder& builder, std::span<const loop::Ref> vectors) {
  if (vectors.size() == 1) return {vectors[0]};
  const size_t half = vectors.size() / 2;
  const loop::Refs left = zipChunks(builder, vectors.first(half));
  const loop::Refs right = zipChunks(builder, vectors.last(half));
  const loop::ValueType type = builder.typeOf(left[0]);
  const int chunk = lanesInChunk(type.dtype);
  loop::Refs zipped;
  for (size_t i = 0; i < left.size(); ++i) {
    for (int first = 0; first < std::min(type.lanes, chunk); first += chunk / 2) {
      zipped.push_back(zipHalves(builder, left[i], right[i], static_cast<int>(half), first));
    }
  }
  return zipped;
}

// Each shuffle brings in the lanes of one more vector.
loop::Ref pickLanes(loop::Builder& builder, std::span<const loop::Ref> vectors,
                    const std::vector<int>& picks) {
  constexpr int kAnyLane = -1;
  const auto lanes = static_cast<int>(picks.size());
  loop::Ref picked = vectors[0];
  std::vector<int> kept = mapTo(picks, [&](int pick) { return pick < lanes ? pick : kAnyLane; });
  if (vectors.size() == 1) return builder.shuffle(picked, picked, kept);
  for (int source = 1; source < std::ssize(vectors); ++source) {
    for (int lane = 0; lane < lanes; ++lane) {
      if (picks[lane] / lanes == source) kept[lane] = lanes + picks[lane] % lanes;
    }
    picked = builder.shuffle(picked, vectors[source], kept);
    for (int lane = 0; lane < lanes; ++lane) {
      if (kept[lane] != kAnyLane) kept[lane] = lane;
    }
  }
  return picked;
}

}  // namespace pirc::cpu
