// Interleaves vectors with the instructions that every CPU has. On x86 those work within each
// 16-byte chunk of a register, and so does this.
#pragma once

#include "codegen/cpu/loop/builder.h"

namespace pirc::cpu {

inline constexpr int kChunkBytes = 16;

// The lanes of a chunk. Registers hold 16-bit floats as float32.
int lanesInChunk(DType dtype);

// Takes a power of two of vectors. Their first chunks, interleaved, fill the first chunks of the
// results in turn, and so on. Vectors that are shorter than a chunk give fewer results.
loop::Refs zipChunks(loop::Builder& builder, std::span<const loop::Ref> vectors);

// Any lanes of any number of vectors of one type, counted through all. It takes as many as one has.
loop::Ref pickLanes(loop::Builder& builder, std::span<const loop::Ref> vectors,
                    const std::vector<int>& picks);

}  // namespace pirc::cpu
