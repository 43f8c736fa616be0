#include "codegen/cpu/zip.h"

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

}  // namespace pirc::cpu
