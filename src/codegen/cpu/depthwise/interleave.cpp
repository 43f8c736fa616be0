// x86 zips only within the 16-byte chunks of a register. Left to itself, LLVM mends the order after
// each zip, whereas one permutation of each input does.
#include "codegen/cpu/depthwise/interleave.h"

#include "support/text.h"

namespace pirc::cpu {
namespace {

constexpr int kChunkBytes = 16;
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
    for (const loop::Ref zipped : zipAll(loaded)) {
      const int bytes = builder_.typeOf(zipped).lanes;
      builder_.store(builder_.cast(zipped, to),
                     builder_.advance(destination, to, offsetOf(channel)), bytes);
      channel += swapsMiddle_ ? kChunkPairs : bytes / depth_;
    }
  }
}

// The nth result of the zips takes the nth piece of every chunk.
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

loop::Refs Interleaver::zipAll(std::span<const loop::Ref> pixels) {
  if (pixels.size() == 1) return {pixels[0]};
  const size_t half = pixels.size() / 2;
  const loop::Refs first = zipAll(pixels.first(half)), second = zipAll(pixels.last(half));
  loop::Refs all;
  for (size_t i = 0; i < first.size(); ++i) {
    std::ranges::copy(zip(first[i], second[i], static_cast<int>(half)), std::back_inserter(all));
  }
  return all;
}

// Alternates pieces of `width` bytes. That gives two vectors, unless it fits one chunk.
loop::Refs Interleaver::zip(loop::Ref a, loop::Ref b, int width) {
  const loop::ValueType type = builder_.typeOf(a);
  if (width == 2)
    std::tie(a, b) =
        std::pair(builder_.bitcast(a, DType::Int16), builder_.bitcast(b, DType::Int16));
  const int lanes = type.lanes / width, inChunk = kChunkBytes / width;
  loop::Refs halves;
  for (int first = 0; first < std::min(lanes, inChunk); first += inChunk / 2) {
    std::vector<int> picks;
    for (int lane = 0; lane < lanes; ++lane) {
      if (lane % inChunk / (inChunk / 2) == first / (inChunk / 2)) {
        picks.insert(picks.end(), {lane, lanes + lane});
      }
    }
    halves.push_back(builder_.bitcast(builder_.shuffle(a, b, std::move(picks)), type.dtype));
  }
  return halves;
}

}  // namespace pirc::cpu
