#include "codegen/cpu/depthwise/interleave.h"

#include "codegen/cpu/zip.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

// The channels in a chunk of pairs.
constexpr int64_t kChunkPairs = kChunkBytes / 2;

}  // namespace

// On AVX2, a chunk of pairs widens to just one register. So the order needs no mending at all.
Interleaver::Interleaver(loop::Builder& builder, const VectorUnit& unit, int64_t depth,
                         int64_t channels)
    : builder_(builder),
      depth_(static_cast<int>(depth)),
      swapsMiddle_(depth == 2 && unit.bytes == 2 * kChunkBytes && channels > kChunkBytes),
      lanes_(unit.bytes) {}

DimExpr Interleaver::offsetOf(DimExpr channel) const {
  if (!swapsMiddle_) return channel * depth_;
  const DimExpr chunk = floorDiv(channel, kChunkPairs);
  return (floorDiv(chunk, 4) * 4 + mod(chunk, 2) * 2 + mod(floorDiv(chunk, 2), 2)) * kChunkBytes;
}

void Interleaver::copy(std::span<const std::optional<loop::Address>> pixels, DType from,
                       int64_t channels, loop::Address destination, DType to) {
  for (int64_t first = 0; first < channels; first += lanes_) {
    const int64_t count = std::min<int64_t>(lanes_, channels - first);
    const int lanes = std::max(static_cast<int>(std::bit_ceil(static_cast<uint64_t>(count))), 4);
    const loop::Refs loaded = mapTo(pixels, [&](const std::optional<loop::Address>& pixel) {
      if (!pixel) return builder_.zero({from, lanes});
      return inOrderForZips(
          builder_.load(builder_.advance(*pixel, from, first), from, lanes, count));
    });
    int64_t channel = first;
    for (const loop::Ref zipped : zipChunks(builder_, loaded)) {
      const int bytes = builder_.typeOf(zipped).lanes;
      builder_.store(builder_.cast(zipped, to),
                     builder_.advance(destination, to, offsetOf(channel)), bytes);
      channel += swapsMiddle_ ? kChunkPairs : bytes / depth_;
    }
  }
}

// The nth result of the zips takes the nth piece of every chunk, so one permutation of each input
// puts all in order. It is pinned, or LLVM would merge it into the zips, which then cost more.
loop::Ref Interleaver::inOrderForZips(loop::Ref bytes) {
  const loop::ValueType type = builder_.typeOf(bytes);
  const int chunks = type.lanes / kChunkBytes;
  if (chunks <= 1 || depth_ == 1 || swapsMiddle_) return bytes;
  std::vector<int> picks;
  for (int chunk = 0; chunk < chunks; ++chunk) {
    for (int piece = 0; piece < depth_; ++piece) picks.push_back(piece * chunks + chunk);
  }
  const loop::Ref pieces = builder_.bitcast(bytes, depth_ == 4 ? DType::Int32 : DType::Int64);
  return builder_.bitcast(builder_.pin(builder_.shuffle(pieces, pieces, std::move(picks))),
                          type.dtype);
}

}  // namespace pirc::cpu
