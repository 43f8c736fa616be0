// The stages of a chain run one after another on a band of pixels, and pass their results on in
// scratch memory. The stage with the most arithmetic also prefetches the next band for all.
#include <list>

#include "codegen/body/chain.h"
#include "codegen/body/index_symbols.h"
#include "codegen/cpu/body_emitter.h"
#include "codegen/cpu/chain_stage.h"
#include "codegen/cpu/map_lanes.h"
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
        outerBuffers_(static_cast<int>(views.size())),
        bandLength_(chooseBandLength(core.caches)) {
    for (const int64_t bytes : chain_.pixelBytes) builder_.addScratch(bandLength_ * bytes);
    for (const Chain::Member& stage : chain_.stages) {
      Scheduling& added = schedulings_.emplace_back(
          Scheduling{*stage.kernel, stage.views, core.unit,
                     scalarBodyOf(*stage.kernel, stage.views), builder_, core.caches});
      stages_.push_back(added.body.contraction != nullptr ? contractionStage(added)
                                                          : std::make_unique<MapStage>(added));
    }
  }

  DimExpr build() {
    const DimExpr pixels = chain_.height * chain_.width;
    return builder_.forTaskRuns(
        {chain_.images, ceilDiv(pixels, kBandGrain)}, [&](const Dims& task, DimExpr endTask) {
          const DimExpr last = builder_.name(min(endTask * kBandGrain, pixels));
          builder_.loop(task[1] * kBandGrain, last, bandLength_, [&](DimExpr begin) {
            const DimExpr end = builder_.name(min(begin + bandLength_, last));
            const DimExpr row = builder_.name(floorDiv(end, max(chain_.width, 1)));
            cover({task[0], chain_.width, begin, end, row,
                   builder_.name(builder_.index(end - row * chain_.width))});
          });
        });
  }

 private:
  // A short band stays in the first-level cache, but cuts more rows in two. Four times as many
  // bytes make the detectors 1% slower.
  int64_t chooseBandLength(const Caches& caches) const {
    const int64_t pixelBytes =
        std::accumulate(chain_.pixelBytes.begin(), chain_.pixelBytes.end(), int64_t{0});
    return std::clamp<int64_t>(caches.firstLevel / std::max<int64_t>(pixelBytes * kBandGrain, 1), 2,
                               8) *
           kBandGrain;
  }

  // An intermediate's pointer is to where its image would start.
  void asStage(size_t stage, const Band& band, const loop::Builder::Body& body) {
    const loop::Refs buffers = mapTo(chain_.stages[stage].views, [&](const View& view) {
      const int64_t pixelBytes =
          view.buffer < outerBuffers_ ? 0 : chain_.pixelBytes[view.buffer - outerBuffers_];
      const DimExpr missing = band.begin * (pixelBytes / static_cast<int64_t>(sizeOf(view.dtype)));
      return builder_.pointer(
          builder_.address(builder_.buffer(view.buffer), view.dtype, view.offset - missing));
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

  void cover(const Band& band) {
    const auto busiest = std::ranges::max_element(stages_, {}, &ChainStage::prefetchTime);
    PrefetchRanges ranges;
    for (size_t i = 0; i < stages_.size(); ++i) {
      asStage(i, band, [&] {
        std::ranges::copy(stages_[i]->rangesAfter(band), std::back_inserter(ranges));
      });
    }
    if (const std::optional<PrefetchRange> whole = rangeOfConcat(band)) ranges.push_back(*whole);
    std::erase_if(ranges, [&](const PrefetchRange& range) {
      return builder_.isInScratch(range.start.pointer);
    });
    for (size_t i = 0; i < stages_.size(); ++i) {
      asStage(i, band,
              [&] { stages_[i]->cover(band, stages_[i] == *busiest ? ranges : PrefetchRanges()); });
    }
  }

  Chain chain_;
  loop::Builder& builder_;
  const View& result_;
  bool endsInConcat_;
  int outerBuffers_;
  int64_t bandLength_;
  std::list<Scheduling> schedulings_;
  std::vector<std::unique_ptr<ChainStage>> stages_;
};

}  // namespace

void Band::forRows(loop::Builder& builder,
                   const std::function<void(DimExpr row, DimExpr begin, DimExpr end)>& body) const {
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
