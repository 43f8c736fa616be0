#include "codegen/cpu/groups/schedule_groups.h"

#include "codegen/body/index_symbols.h"
#include "codegen/cpu/contraction/blocking.h"
#include "codegen/cpu/contraction/epilogue.h"
#include "codegen/cpu/contraction/pixel_run.h"
#include "codegen/cpu/groups/group_weights.h"
#include "codegen/cpu/groups/rounded_rows.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

using loop::Address;
using loop::Ref;
using loop::Refs;

Refs refsFor(int count, const std::function<Ref(int)>& value) {
  return mapTo(sequence(0, count), [&](int64_t i) { return value(static_cast<int>(i)); });
}

class GroupLoops {
 public:
  explicit GroupLoops(Scheduling& scheduling)
      : scheduling_(scheduling),
        builder_(scheduling.builder),
        contraction_(scheduling.kernel, scheduling.body, scheduling.views),
        run_(contraction_, scheduling.body, /*isInChain=*/false),
        multiplier_(prim::GroupFormat::of(*scheduling.body.contraction), scheduling.unit),
        format_(multiplier_.format()),
        tile_(chooseShape()),
        capacity_(chooseCapacity()),
        epilogue_(scheduling, contraction_),
        rounded_(builder_.scratch(capacity_ * RoundedRows::bytesForRow(multiplier_))),
        sums_(builder_.scratch(capacity_ * kSpanChannels * int64_t{sizeof(float)})),
        unpacked_(builder_.scratch(multiplier_.steps() * tile_.channels() * kWord)) {}

  // A task is one block of one chunk. A thread's neighbouring tasks share the rounding of the rows.
  DimExpr build() {
    const EvenPieces chunks(ceilDiv(run_.length, tile_.pixels), capacity_ / tile_.pixels);
    Dims extents = extentsOf(run_.outerAxes);
    extents.insert(extents.end(), {chunks.count, ceilDiv(contraction_.channels, tile_.channels())});
    return builder_.forTaskRuns(extents, [&](const Dims& task, DimExpr endBlock) {
      Chunk chunk = {run_.outerPoint(task), 0, run_.length};
      if (run_.length.range().max > capacity_) {
        const DimExpr size = chunks.size * tile_.pixels;
        chunk.first = builder_.name(task.end()[-2] * size);
        chunk.rows =
            builder_.name(builder_.index(min(run_.length - chunk.first, size)), {1, capacity_});
      }
      emitChunk(chunk, task.back(), endBlock);
    });
  }

 private:
  static constexpr int64_t kWord = prim::GroupFormat::kWordBytes;
  static constexpr int64_t kSpanChannels = 8 * PackedLayout::kCpuPanel;
  // With more, unpacking the weights once repays the rows that fill up a tile.
  static constexpr int64_t kFewRows = 2;

  // The unpacked weights of one word of codes.
  using Parts = std::function<Ref(int part, int vector)>;

  struct Chunk {
    Point outer;
    DimExpr first, rows;
  };
  // Some neighbouring blocks of a chunk.
  struct Span {
    const Chunk& chunk;
    const RoundedRows& rounded;
    // The chunk's rows, with those that fill up the last tile.
    DimExpr height;
    DimExpr firstBlock, blocks;
  };

  // The sums take half of the registers at most.
  TileShape chooseShape() const {
    // Pairs of parts take twice the registers for their factors.
    const int mostRows =
        multiplier_.partsAtOnce() == 1 || !scheduling_.unit.hasFewRegisters() ? 4 : 3;
    const VectorUnit& unit = scheduling_.unit;
    const int lanes = unit.bytes / static_cast<int>(kWord);
    const int vectors = std::max(static_cast<int>(PackedLayout::kCpuPanel) / lanes, 2);
    return {std::min(unit.registers / 2 / vectors / multiplier_.digits(), mostRows), vectors,
            lanes};
  }

  // The rows of a chunk stay in the second-level cache, if enough of them fit to repay unpacking.
  int64_t chooseCapacity() const {
    constexpr int64_t kMostRows = 128, kFewestRows = 32, kOtherBytes = 16 << 10;
    const int64_t rowBytes =
        RoundedRows::bytesForRow(multiplier_) + kSpanChannels * int64_t{sizeof(float)};
    const int64_t wanted =
        std::clamp(scheduling_.caches.secondLevel / 2 / rowBytes, kFewestRows, kMostRows);
    const int64_t rows = std::min(wanted, (loop::kMostScratchBytes - kOtherBytes) / rowBytes);
    const int64_t needed = std::clamp<int64_t>(run_.length.range().max, 1, kMostRows);
    return std::min(rows / tile_.pixels, piecesOf(needed, tile_.pixels)) * tile_.pixels;
  }

  Point pointOf(const Chunk& chunk, DimExpr row) const {
    const DimExpr place =
        builder_.name(builder_.index(chunk.first + row), rangeBetween(0, max(run_.length, 2)));
    return run_.pixelsFrom(builder_, chunk.outer, place, 1)[0];
  }

  Address inputAt(const Point& row) const {
    return builder_.address(builder_.buffer(contraction_.inputBuffer), DType::Float32,
                            substitute(contraction_.inputOffset, row.indices));
  }

  GroupWeights weightsOf(const Span& span, DimExpr block) const {
    return {scheduling_, contraction_, format_, tile_, span.firstBlock + block};
  }

  Address sumsAt(const Span& span, DimExpr block, DimExpr row, int vector) const {
    return builder_.address(
        sums_, DType::Float32,
        (block * span.height + row) * tile_.channels() + int64_t{vector} * tile_.lanes);
  }

  Address unpackedAt(DimExpr word, int part, int vector) const {
    const DimExpr step = word * multiplier_.parts() + part;
    return builder_.address(unpacked_, DType::Int32,
                            step * tile_.channels() + int64_t{vector} * tile_.lanes);
  }

  void emitChunk(const Chunk& chunk, DimExpr firstBlock, DimExpr endBlock) {
    const Condition areFew = atMost(chunk.rows, kFewRows);
    const Refs heights = builder_.choose(
        areFew, [&] { return Refs{builder_.index(chunk.rows)}; },
        [&] { return Refs{builder_.index(ceilDiv(chunk.rows, tile_.pixels) * tile_.pixels)}; });
    const DimExpr height = chunk.rows == 1 ? 1 : builder_.name(heights[0], {0, capacity_});
    const RoundedRows rounded(builder_, multiplier_, rounded_, capacity_, height);
    builder_.loop(0, height, 1, [&](DimExpr row) {
      rounded.round(row, inputAt(pointOf(chunk, min(row, chunk.rows - 1))),
                    contraction_.inputDepthStride, tile_.lanes);
    });

    const int64_t most = kSpanChannels / tile_.channels();
    const EvenPieces spans(builder_.name(builder_.index(endBlock - firstBlock)), most);
    const DimExpr size = builder_.name(builder_.index(spans.size), {0, most});
    builder_.loop(0, spans.count, 1, [&](DimExpr number) {
      const DimExpr first = builder_.name(builder_.index(firstBlock + number * size));
      const Span span = {chunk, rounded, height, first,
                         builder_.name(builder_.index(min(endBlock - first, size)), {1, most})};
      builder_.when(areFew, [&] { multiplyFewRows(span); }, [&] { multiplyManyRows(span); });
      builder_.loop(0, chunk.rows, 1, [&](DimExpr row) {
        const Point point = pointOf(chunk, row);
        builder_.loop(0, span.blocks, 1, [&](DimExpr block) {
          builder_.when(rounded.needsFloats(row), [&] { multiplyFloats(span, block, row, point); });
          finish(span, block, row, point);
        });
      });
    });
  }

  void clearSums(const Span& span, DimExpr block) const {
    builder_.loop(0, span.height, 1, [&](DimExpr row) {
      for (int vector = 0; vector < tile_.vectors; ++vector) {
        builder_.store(builder_.zero({DType::Float32, tile_.lanes}),
                       sumsAt(span, block, row, vector), tile_.lanes);
      }
    });
  }

  void multiplyFewRows(const Span& span) const {
    builder_.loop(0, span.blocks, 1, [&](DimExpr block) { clearSums(span, block); });
    builder_.loop(0, format_.groups(), 1, [&](DimExpr group) {
      builder_.loop(0, span.chunk.rows, 1, [&](DimExpr row) {
        builder_.loop(0, span.blocks, 1, [&](DimExpr block) {
          const GroupWeights weights = weightsOf(span, block);
          Refs sums = startingSums(span, group, row, 1);
          forUnpacked(weights, group, span.blocks, [&](int64_t word, const Parts& parts) {
            multiplyWord(span, group, row, word, parts, sums);
          });
          addGroup(span, block, group, row, scalesOf(weights, group), sums);
        });
      });
    });
  }

  void multiplyManyRows(const Span& span) const {
    builder_.loop(0, span.blocks, 1, [&](DimExpr block) {
      clearSums(span, block);
      const GroupWeights weights = weightsOf(span, block);
      builder_.loop(0, format_.groups(), 1, [&](DimExpr group) {
        forUnpacked(weights, group, 1, [&](int64_t word, const Parts& parts) {
          for (int part = 0; part < multiplier_.parts(); ++part) {
            for (int vector = 0; vector < tile_.vectors; ++vector) {
              builder_.store(parts(part, vector), unpackedAt(word, part, vector), tile_.lanes);
            }
          }
        });
        const Refs scales = scalesOf(weights, group);
        builder_.loop(0, span.height, tile_.pixels, [&](DimExpr row) {
          addGroup(span, block, group, row, scales, multiplyUnpacked(span, group, row));
        });
      });
    });
  }

  Refs multiplyUnpacked(const Span& span, DimExpr group, DimExpr row) const {
    constexpr int64_t kMostUnrolledSteps = 16;
    const int64_t unroll = std::min(multiplier_.steps(), kMostUnrolledSteps) / multiplier_.parts();
    const Accumulators totals(builder_, startingSums(span, group, row, tile_.pixels),
                              /*inBlocks=*/false);
    builder_.loop(0, multiplier_.words(), unroll, [&](DimExpr first) {
      Refs sums = totals.results();
      for (int64_t i = 0; i < unroll; ++i) {
        const auto parts = [&](int part, int vector) {
          return builder_.load(unpackedAt(first + i, part, vector), DType::Int32, tile_.lanes,
                               tile_.lanes);
        };
        multiplyWord(span, group, row, first + i, parts, sums);
      }
      for (size_t i = 0; i < sums.size(); ++i) totals.set(i, sums[i]);
    });
    return totals.results();
  }

  Refs scalesOf(const GroupWeights& weights, DimExpr group) const {
    return refsFor(tile_.vectors, [&](int vector) { return weights.scales(group, vector); });
  }

  // Unpacks each word of the group in registers. The prefetches go between the words, since many
  // at once would hold up the loads.
  void forUnpacked(const GroupWeights& weights, DimExpr group, DimExpr blocksOn,
                   const std::function<void(int64_t word, const Parts&)>& body) const {
    const DimExpr ahead = weights.groupAhead(group, blocksOn);
    for (int64_t word = 0; word < multiplier_.words(); ++word) {
      weights.prefetch(ahead, word);
      body(word, [&](int part, int vector) {
        return multiplier_.unpack(builder_, weights.codes(group, word, vector))[part];
      });
    }
  }

  // The sums go by row, then by vector, and then by digit.
  Refs startingSums(const Span& span, DimExpr group, DimExpr firstRow, int rows) const {
    Refs sums;
    for (int row = 0; row < rows; ++row) {
      const Ref start =
          builder_.splat(span.rounded.startingSum(group, firstRow + row), tile_.lanes);
      sums.resize(sums.size() + sumsInRow(), start);
    }
    return sums;
  }

  size_t sumsInRow() const { return static_cast<size_t>(tile_.vectors) * multiplier_.digits(); }

  void multiplyWord(const Span& span, DimExpr group, DimExpr firstRow, DimExpr word,
                    const Parts& parts, Refs& sums) const {
    const int together = multiplier_.partsAtOnce(), digits = multiplier_.digits();
    for (int part = 0; part < multiplier_.parts(); part += together) {
      std::vector<Refs> weights(tile_.vectors);
      for (int vector = 0; vector < tile_.vectors; ++vector) {
        weights[vector] = refsFor(together, [&](int i) { return parts(part + i, vector); });
      }
      DimExpr row = firstRow;
      for (size_t first = 0; first < sums.size(); first += sumsInRow(), row = row + 1) {
        for (int digit = 0; digit < digits; ++digit) {
          const Refs inputs = refsFor(together, [&](int i) {
            return span.rounded.word(group, row, digit, multiplier_.stepOf(word, part + i));
          });
          for (size_t vector = 0; vector < weights.size(); ++vector) {
            Ref& sum = sums[first + vector * digits + digit];
            sum = multiplier_.multiplyAdd(builder_, sum, inputs, weights[vector]);
          }
        }
      }
    }
  }

  void addGroup(const Span& span, DimExpr block, DimExpr group, DimExpr row, const Refs& scales,
                std::span<const Ref> sums) const {
    for (; !sums.empty(); row = row + 1) {
      const Ref rowScale = span.rounded.scale(group, row);
      for (int vector = 0; vector < tile_.vectors; ++vector) {
        const Address at = sumsAt(span, block, row, vector);
        const Ref total = builder_.cast(multiplier_.total(builder_, sums), DType::Float32);
        const Ref scale = builder_.apply(ScalarOp::Mul, {scales[vector], rowScale});
        const Ref before = builder_.load(at, DType::Float32, tile_.lanes, tile_.lanes);
        builder_.store(builder_.apply(ScalarOp::MulAdd, {total, scale, before}), at, tile_.lanes);
        sums = sums.subspan(multiplier_.digits());
      }
    }
  }

  // Computes a row's sums again as the decomposition does, so that they are NaN or infinite where
  // its are.
  void multiplyFloats(const Span& span, DimExpr block, DimExpr row, const Point& point) const {
    const GroupWeights weights = weightsOf(span, block);
    const Accumulators totals(builder_,
                              Refs(tile_.vectors, builder_.zero({DType::Float32, tile_.lanes})),
                              /*inBlocks=*/false);
    builder_.loop(0, format_.depth, 1, [&](DimExpr step) {
      const Ref input = builder_.load(
          builder_.advance(inputAt(point), DType::Float32, step * contraction_.inputDepthStride),
          DType::Float32);
      for (int vector = 0; vector < tile_.vectors; ++vector) {
        const Ref weight = weights.dequantized(step, vector);
        totals.set(vector, builder_.apply(ScalarOp::MulAdd, {input, weight, totals.get(vector)}));
      }
    });
    for (int vector = 0; vector < tile_.vectors; ++vector) {
      builder_.store(totals.get(vector), sumsAt(span, block, row, vector), tile_.lanes);
    }
  }

  void finish(const Span& span, DimExpr block, DimExpr row, const Point& point) {
    withChannelsOf(builder_, contraction_, tile_, span.firstBlock + block,
                   [&](const std::vector<Strip>& strips) {
                     Refs sums;
                     for (int vector = 0; const Strip& strip : strips) {
                       sums.push_back(builder_.load(sumsAt(span, block, row, vector++),
                                                    DType::Float32, strip.lanes, strip.lanes));
                     }
                     epilogue_.store({.pixels = {point}, .group = 0, .channels = strips}, sums);
                   });
  }

  Scheduling& scheduling_;
  loop::Builder& builder_;
  Contraction contraction_;
  PixelRun run_;
  GroupMultiplier multiplier_;
  const prim::GroupFormat& format_;
  TileShape tile_;
  // The most rows in a chunk.
  int64_t capacity_;
  Epilogue epilogue_;
  Ref rounded_, sums_, unpacked_;
};

}  // namespace

DimExpr scheduleGroups(Scheduling& scheduling) {
  const Operation& op = *scheduling.body.contraction;
  if (prim::panelWidthOf(op) != PackedLayout::kCpuPanel ||
      prim::typesOf(op).left != DType::Float32) {
    fail("on a CPU, {} takes float32 and panels of {}", op.name(), PackedLayout::kCpuPanel);
  }
  return GroupLoops(scheduling).build();
}

}  // namespace pirc::cpu
