// The stages of a chain run one after another on a band of pixels, and pass their results on in
// scratch memory. The stage with the most arithmetic also prefetches the next band for all.
//
// A chain with a ring of rows goes down strips of the image. For each row of a strip, the stages
// before the ring add the rows that it lacks, and the others then compute the row from it.
#include <list>

#include "analysis/row_ring.h"
#include "codegen/body/chain.h"
#include "codegen/body/index_symbols.h"
#include "codegen/cpu/body_emitter.h"
#include "codegen/cpu/chain_stage.h"
#include "codegen/cpu/contraction/blocking.h"
#include "codegen/cpu/map_lanes.h"
#include "codegen/cpu/task_parts.h"
#include "ops/builtin.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

// Elementwise ops and index maps, with vectors along the channels.
class MapStage : public ChainStage {
 public:
  explicit MapStage(Scheduling& scheduling)
      : scheduling_(scheduling),
        emitter_(scheduling.builder, scheduling.body, scheduling.unit, scheduling.resultBuffer()),
        axes_(scheduling.body.axes) {}

  int64_t prefetchTime() const override { return 1; }

  PrefetchRanges rangesAfter(const Band& band) override {
    const Point next = pixelAt(band, band.nextRow, band.nextColumn).at(axes_[1].index, 0);
    return rangesOfBody(scheduling_, axes_[3], *axes_[1].extent.constant(), next);
  }

  void cover(const Band& band, const PrefetchRanges& toPrefetch) override {
    constexpr int kUnrolledVectors = 4;
    loop::Builder& builder = scheduling_.builder;
    const int lanes = lanesAlong(scheduling_.body, axes_[1], scheduling_.unit);
    band.forRows(builder, [&](DimExpr row, DimExpr begin, DimExpr end) {
      builder.loop(begin, end, 1, [&](DimExpr column) {
        const DimExpr done = row * band.width + column - band.begin;
        for (const PrefetchRange& range : toPrefetch) {
          builder.prefetch(range.after(builder, done).start, loop::Cache::Second,
                           range.perPixel * static_cast<int64_t>(sizeOf(range.dtype)));
        }
        builder.forStrips(0, axes_[1].extent, lanes, kUnrolledVectors,
                          [&](const std::vector<Strip>& strips) {
                            emitter_.storeAll(mapTo(strips, [&](const Strip& strip) {
                              return pixelAt(band, row, column).across(axes_[1].index, strip);
                            }));
                          });
      });
    });
  }

 private:
  Point pixelAt(const Band& band, DimExpr row, DimExpr column) const {
    return Point()
        .at(axes_[0].index, band.image)
        .at(axes_[2].index, row)
        .at(axes_[3].index, column);
  }

  Scheduling& scheduling_;
  BodyEmitter emitter_;
  const std::vector<Axis>& axes_;
};

class ChainSchedule {
 public:
  ChainSchedule(const Operation& kernel, std::span<const View> views, const Core& core,
                loop::Builder& builder)
      : chain_(kernel, views),
        builder_(builder),
        result_(views.back()),
        endsInConcat_(definedBy(kernelBody(kernel).back().operand(0), prim::kConcat) != nullptr),
        outerBuffers_(static_cast<int>(views.size())) {
    planScratch(core.caches);
    for (const Chain::Member& stage : chain_.stages) {
      Scheduling& added = schedulings_.emplace_back(
          Scheduling{*stage.kernel, stage.views, core.unit,
                     scalarBodyOf(*stage.kernel, stage.views), builder_, core.caches});
      if (ring_ && stages_.size() == chain_.ring->reader) {
        added.ringRows = ring_->rows;
        windows_ = Contraction(added.kernel, added.body, added.views).windows;
        windows_[0].ringSize = ring_->rows;
      }
      stages_.push_back(added.body.contraction != nullptr ? contractionStage(added)
                                                          : std::make_unique<MapStage>(added));
    }
  }

  DimExpr build() { return ring_ ? buildStrips() : buildBands(); }

 private:
  void planScratch(const Caches& caches) {
    Ints bytes = chain_.pixelBytes;
    if (chain_.ring) {
      ring_.emplace(*chain_.ring->depthwise);
      ringBuffer_ = chain_.stages[chain_.ring->reader].views[chain_.ring->operand].buffer;
      bytes[ringBuffer_ - outerBuffers_] = 0;
    }
    // A short band stays in the first-level cache, but cuts more rows in two. Four times as many
    // bytes make the detectors 1% slower.
    const int64_t pixelBytes = std::accumulate(bytes.begin(), bytes.end(), int64_t{0});
    const int64_t grains = caches.firstLevel / std::max<int64_t>(pixelBytes * kBandGrain, 1);
    bandLength_ = std::clamp<int64_t>(grains * kBandGrain, kShortestBand, 8 * kBandGrain);
    for (int64_t& size : bytes) size *= bandLength_;
    if (ring_) bytes[ringBuffer_ - outerBuffers_] = planRing(pixelBytes, caches);
    for (const int64_t size : bytes) builder_.addScratch(size);
  }

  // Gives the stages their views of the ring, and returns its bytes.
  int64_t planRing(int64_t otherPixelBytes, const Caches& caches) {
    widestStrip_ = ring_->widestStrip(otherPixelBytes, caches);
    const int64_t columns = ring_->columnsFor(std::min(widestStrip_, chain_.width.range().max));
    const Type& image = chain_.ring->depthwise->operand(0)->type;
    ringPixel_ = ring_->pixelBytes / static_cast<int64_t>(sizeOf(image.dtype));
    for (Chain::Member& stage : chain_.stages) {
      for (View& view : stage.views) {
        if (view.buffer != ringBuffer_) continue;
        view.strides = {0, 1, (stage.feedsRing ? image.shape[3] : columns) * ringPixel_,
                        ringPixel_};
      }
    }
    return ring_->rows * columns * ring_->pixelBytes;
  }

  DimExpr buildBands() {
    const DimExpr pixels = chain_.height * chain_.width;
    return builder_.forTaskRuns(
        {chain_.images, ceilDiv(pixels, kBandGrain)}, [&](const Dims& task, DimExpr endTask) {
          const DimExpr last = builder_.name(min(endTask * kBandGrain, pixels));
          builder_.loop(task[1] * kBandGrain, last, bandLength_, [&](DimExpr begin) {
            const DimExpr end = builder_.name(min(begin + bandLength_, last));
            const DimExpr row = builder_.name(floorDiv(end, max(chain_.width, 1)));
            const Band band = {task[0], chain_.width,
                               begin,   end,
                               row,     builder_.name(builder_.index(end - row * chain_.width))};
            cover(band, band, /*feedsRing=*/false, 0);
          });
        });
  }

  // A task is one row of a strip. A call fills the whole ring for its first row.
  DimExpr buildStrips() {
    constexpr int64_t kGrain = RowRing::kStripGrain;
    const WindowAxis &down = windows_[0], &across = windows_[1];
    const EvenPieces strips(ceilDiv(chain_.width, kGrain), widestStrip_ / kGrain);
    builder_.setGrain(chain_.height);
    return builder_.forTaskRuns(
        {chain_.images, strips.count, chain_.height}, [&](const Dims& task, DimExpr endRow) {
          const DimExpr left = builder_.name(task[1] * strips.size * kGrain);
          const IndexRange outputs = {
              left, builder_.name(min(left + strips.size * kGrain, chain_.width))};
          const IndexRange inputs = {
              builder_.name(max(across.start(left), 0)),
              builder_.name(min(across.start(outputs.end - 1) + ring_->columns, across.inputSize))};
          const DimExpr firstRow = builder_.name(task[2]);
          builder_.loop(firstRow, endRow, 1, [&](DimExpr row) {
            const DimExpr kept =
                min(row - firstRow, 1) * std::max<int64_t>(ring_->rows - ring_->rowStep, 0);
            const DimExpr top = down.start(row);
            builder_.loop(builder_.name(max(top + kept, 0)),
                          builder_.name(min(top + ring_->rows, down.inputSize)), 1, [&](DimExpr y) {
                            const DimExpr before = y * across.inputSize + inputs.begin;
                            coverRow({task[0], across.inputSize, y, inputs}, /*feedsRing=*/true,
                                     down.offsetOf(y) - before * ringPixel_);
                          });
            coverRow({task[0], chain_.width, row, outputs}, /*feedsRing=*/false,
                     -inputs.begin * ringPixel_);
          });
        });
  }

  struct RowOfStrip {
    DimExpr image, width, row;
    IndexRange columns;
  };

  // In bands of even length, so that none is shorter than a tile.
  void coverRow(const RowOfStrip& strip, bool feedsRing, DimExpr ringOffset) {
    constexpr int64_t kGrain = RowRing::kStripGrain;
    const IndexRange columns = strip.columns;
    const DimExpr grains = builder_.name(ceilDiv(max(columns.end - columns.begin, 0), kGrain));
    const DimExpr bands = builder_.name(ceilDiv(grains, bandLength_ / kGrain));
    const DimExpr length = builder_.name(ceilDiv(grains, max(bands, 1))) * kGrain;
    const auto bandOf = [&](DimExpr row, DimExpr begin, DimExpr end) -> Band {
      const DimExpr first = builder_.name(row * strip.width);
      return {strip.image, strip.width, first + begin, first + end, row, end, begin};
    };
    ringOffset = builder_.name(ringOffset);
    builder_.loop(0, bands, 1, [&](DimExpr number) {
      const DimExpr begin = builder_.name(columns.begin + number * length);
      const DimExpr end = builder_.name(builder_.index(min(begin + length, columns.end)),
                                        rangeBetween(0, strip.width + 1));
      const DimExpr wraps = builder_.name(builder_.index(max(number + 2 - bands, 0)), {0, 1});
      const DimExpr next = builder_.name(builder_.index(end - wraps * (end - columns.begin)));
      cover(bandOf(strip.row, begin, end), bandOf(strip.row + wraps, next, next), feedsRing,
            ringOffset);
    });
  }

  // An intermediate's pointer is to where its image would start. For the ring, that is
  // `ringOffset`.
  void asStage(size_t stage, const Band& band, DimExpr ringOffset,
               const loop::Builder::Body& body) {
    const loop::Refs buffers = mapTo(chain_.stages[stage].views, [&](const View& view) {
      const int64_t pixelBytes =
          view.buffer < outerBuffers_ ? 0 : chain_.pixelBytes[view.buffer - outerBuffers_];
      const DimExpr missing = band.begin * (pixelBytes / static_cast<int64_t>(sizeOf(view.dtype)));
      const DimExpr start = view.buffer == ringBuffer_ ? ringOffset : -missing;
      return builder_.pointer(
          builder_.address(builder_.buffer(view.buffer), view.dtype, view.offset + start));
    });
    builder_.withBuffers(buffers, body);
  }

  // Each part of a concat has gaps, but the whole has none. No other result is sure to be an image,
  // as the last stage may reshape its own.
  std::optional<PrefetchRange> rangeOfConcat(const Band& band) {
    if (!endsInConcat_) return std::nullopt;
    const std::optional<int64_t> channels = result_.strides[3].constant();
    if (!channels) return std::nullopt;
    const DimExpr offset = band.image * result_.strides[0] + band.end * *channels;
    return PrefetchRange{
        builder_.address(builder_.buffer(outerBuffers_ - 1), result_.dtype, offset), result_.dtype,
        *channels};
  }

  // Runs the stages on one side of the ring. They prefetch what follows the band `beforeNext`.
  void cover(const Band& band, const Band& beforeNext, bool feedsRing, DimExpr ringOffset) {
    std::vector<size_t> stages;
    for (size_t i = 0; i < stages_.size(); ++i) {
      if (chain_.stages[i].feedsRing == feedsRing) stages.push_back(i);
    }
    const size_t busiest =
        std::ranges::max(stages, {}, [&](size_t i) { return stages_[i]->prefetchTime(); });
    PrefetchRanges ranges;
    for (const size_t i : stages) {
      asStage(i, band, ringOffset, [&] {
        std::ranges::copy(stages_[i]->rangesAfter(beforeNext), std::back_inserter(ranges));
      });
    }
    if (const auto whole = feedsRing ? std::nullopt : rangeOfConcat(beforeNext)) {
      ranges.push_back(*whole);
    }
    std::erase_if(ranges, [&](const PrefetchRange& range) {
      return builder_.isInScratch(range.start.pointer);
    });
    for (const size_t i : stages) {
      asStage(i, band, ringOffset,
              [&] { stages_[i]->cover(band, i == busiest ? ranges : PrefetchRanges()); });
    }
  }

  Chain chain_;
  loop::Builder& builder_;
  const View& result_;
  bool endsInConcat_;
  int outerBuffers_;
  int64_t bandLength_ = 0;
  std::optional<RowRing> ring_;
  int ringBuffer_ = -1;
  int64_t ringPixel_ = 0;            // in elements
  int64_t widestStrip_ = 0;          // in outputs
  std::vector<WindowAxis> windows_;  // of the stage that reads the ring
  std::list<Scheduling> schedulings_;
  std::vector<std::unique_ptr<ChainStage>> stages_;
};

}  // namespace

void Band::forRows(loop::Builder& builder,
                   const std::function<void(DimExpr row, DimExpr begin, DimExpr end)>& body) const {
  if (firstColumn) return body(nextRow, *firstColumn, nextColumn);
  const DimExpr firstRow = builder.name(floorDiv(begin, max(width, 1)));
  builder.loop(firstRow, nextRow + min(nextColumn, 1), 1, [&](DimExpr row) {
    body(row, builder.name(max(begin - row * width, 0)),
         builder.name(builder.index(min(end - row * width, width)), rangeBetween(0, width + 1)));
  });
}

DimExpr scheduleChain(const Operation& kernel, std::span<const View> views, const Core& core,
                      loop::Builder& builder) {
  return ChainSchedule(kernel, views, core, builder).build();
}

}  // namespace pirc::cpu
