#include "codegen/cpu/schedule_tiles.h"

#include <cmath>
#include <ranges>

#include "codegen/body/index_symbols.h"
#include "codegen/cpu/body_emitter.h"
#include "codegen/cpu/map_lanes.h"
#include "codegen/cpu/short_axes.h"
#include "codegen/cpu/zip.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

struct MapTiling {
  Axis vectorized, unrolled;
  int lanes;
  int64_t run;  // how many values of the unrolled axis a tile has
};

// Estimates the instructions for one element of the result.
class TileCost {
 public:
  TileCost(const ScalarBody& body, const MapTiling& tiling) : body_(body), tiling_(tiling) {}

  double perElement() const {
    // An index from data is loaded and clamped lane by lane.
    constexpr double kLoop = 6, kForEachIndex = 3;
    double total =
        kLoop / vectors() + run() * ofAccess(body_.destination, body_.nodes[body_.result].dtype);
    for (const ScalarNode& node : body_.nodes) total += copiesOf(node) * ofNode(node);
    for (const int index : body_.indirect | std::views::values) {
      const ScalarNode& node = body_.nodes[index];
      if (contains(node.indices, tiling_.vectorized.index)) {
        total += copiesOf(node) * kForEachIndex * tiling_.lanes;
      }
    }
    return total / run() * vectors() / length();
  }

 private:
  double run() const { return static_cast<double>(tiling_.run); }

  double length() const { return static_cast<double>(tiling_.vectorized.extent.range().max); }
  double vectors() const { return std::ceil(length() / tiling_.lanes); }

  // For each vector. What is the same in all lanes is hoisted, and so shared by a row of vectors.
  double copiesOf(const ScalarNode& node) const {
    double copies = contains(node.indices, tiling_.unrolled.index) ? run() : 1;
    bool isHoisted = !contains(node.indices, tiling_.vectorized.index);
    for (const ScalarNode& reduction : body_.nodes) {
      if (!reduction.isReduction() || !contains(node.indices, reduction.loops[0].index)) continue;
      isHoisted = false;
      if (!isHorizontal(reduction)) {
        copies *= static_cast<double>(*reduction.loops[0].end.constant());
      }
    }
    return isHoisted ? copies / vectors() : copies;
  }

  bool isHorizontal(const ScalarNode& reduction) const {
    return !contains(reduction.indices, tiling_.vectorized.index);
  }

  double ofNode(const ScalarNode& node) const {
    constexpr double kAcrossLanes = 12;
    if (node.kind == ScalarNode::Kind::Load) return ofAccess(node.expr, node.dtype);
    if (!node.isReduction()) return infoOf(node.op).cost;
    return isHorizontal(node) ? kAcrossLanes : static_cast<double>(*node.loops[0].end.constant());
  }

  double ofAccess(DimExpr offset, DType dtype) const {
    constexpr double kShuffled = 5;
    if (!contains(body_.indicesIn(offset), tiling_.vectorized.index)) return 1;
    const std::optional<DimExpr> stride = strideAlong(body_, offset, tiling_.vectorized.index);
    if (stride && stride->range().min >= 0 && stride->range().max <= 1) return 1;
    const int chunk = lanesInChunk(dtype);
    if (tiling_.lanes % chunk == 0 && neighbours(offset) >= chunk) return kShuffled;
    const int64_t distance = stride ? std::abs(stride->constant().value_or(0)) : 0;
    if (distance > 0 && distance <= kMostPickedVectors) return 1 + static_cast<double>(distance);
    return 2 * tiling_.lanes;
  }

  // How many elements in a row the tile accesses there.
  int64_t neighbours(DimExpr offset) const {
    for (const ScalarNode& node : body_.nodes) {
      if (node.isReduction() && strideAlong(body_, offset, node.loops[0].index) == 1) {
        return *node.loops[0].end.constant();
      }
    }
    return tiling_.run > 1 && strideAlong(body_, offset, tiling_.unrolled.index) == 1 ? tiling_.run
                                                                                      : 1;
  }

  const ScalarBody& body_;
  const MapTiling& tiling_;
};

// A run along a long axis reads half a cache line of floats.
constexpr int64_t kLongRun = 8;

std::vector<MapTiling> tilingsOf(const Scheduling& scheduling, const IterationSpace& space) {
  const ScalarBody& body = scheduling.body;
  const Axis& inner = space.innermost;
  std::vector<MapTiling> tilings;
  const auto add = [&](const Axis& vectorized, const Axis& unrolled, int64_t run) {
    const int lanes = std::min(lanesAlong(body, vectorized, scheduling.unit),
                               scheduling.unit.lanesFor(DType::Float32, vectorized.extent));
    if (lanes > 1 && run > 1 && run * body.cost() <= kMostUnrolledCost) {
      tilings.push_back({vectorized, unrolled, lanes, run});
    }
  };
  for (const Axis& outer : space.taskAxes | std::views::reverse) {
    if (outer.index == inner.index) continue;
    if (const int64_t length = inner.extent.constant().value_or(0); length <= kLongestShortAxis) {
      add(outer, inner, length);
    }
    const auto isTransposed = [&](const ScalarNode& node) {
      return node.kind == ScalarNode::Kind::Load &&
             strideAlong(body, node.expr, outer.index) == 1 &&
             contains(node.indices, inner.index) && strideAlong(body, node.expr, inner.index) != 1;
    };
    const auto isSharedIndex = [&](int node) {
      const Dims& indices = body.nodes[node].indices;
      return contains(indices, inner.index) && !contains(indices, outer.index);
    };
    if (space.innermostIsInRow) continue;
    if (std::ranges::any_of(body.nodes, isTransposed) ||
        std::ranges::any_of(body.indirect | std::views::values, isSharedIndex)) {
      add(inner, outer, std::min(outer.extent.constant().value_or(kLongRun), kLongRun));
    }
  }
  return tilings;
}

class TileSchedule {
 public:
  TileSchedule(Scheduling& scheduling, const MapTiling& tiling)
      : builder_(scheduling.builder),
        emitter_(builder_, scheduling.body, scheduling.unit, scheduling.resultBuffer()),
        tiling_(tiling) {}

  DimExpr build(std::span<const Axis> outerAxes) {
    const Axis &vectorized = tiling_.vectorized, &unrolled = tiling_.unrolled;
    Dims extents = extentsOf(outerAxes);
    extents.insert(extents.end(),
                   {ceilDiv(unrolled.extent, kBlockSide), ceilDiv(vectorized.extent, kBlockSide)});
    return builder_.forTasks(extents, [&](const Dims& task) {
      const Point outer = Point().at(outerAxes, task);
      const AxisBlock runs = blockOf(builder_, unrolled.extent, kBlockSide, task[outerAxes.size()]);
      const AxisBlock vectors = blockOf(builder_, vectorized.extent, kBlockSide, task.back());
      const auto coverRun = [&](const std::vector<Strip>& columns) {
        const BodyEmitter::Run run = {unrolled.index, columns[0].first, std::ssize(columns)};
        builder_.forStrips(vectors.begin, vectors.end, tiling_.lanes, 1,
                           [&](const std::vector<Strip>& strips) {
                             emitTile(outer.across(vectorized.index, strips[0]), run);
                           });
      };
      builder_.forStrips(runs.begin, runs.end, 1, static_cast<int>(tiling_.run), coverRun);
    });
  }

 private:
  // A task is a square of this side, whose cache lines stay in the first level.
  static constexpr int64_t kBlockSide = 64;

  void emitTile(const Point& point, const BodyEmitter::Run& run) {
    emitter_.hoistReductions({point});
    emitter_.withRun(run, [&] {
      for (const Point& column : run.pointsAt(point)) emitter_.hoistReductions({column});
    });
    emitter_.storeRun(point, run);
  }

  loop::Builder& builder_;
  BodyEmitter emitter_;
  MapTiling tiling_;
};

}  // namespace

std::optional<DimExpr> scheduleTiles(Scheduling& scheduling, const IterationSpace& space) {
  const ScalarBody& body = scheduling.body;
  const auto isLong = [&](const ScalarNode& node) {
    return node.isReduction() && !isShortReduction(body, node);
  };
  if (body.accumulation || std::ranges::any_of(body.nodes, isLong) ||
      space.rowAxes.size() != (space.innermostIsInRow ? 1 : 0) || space.innermost.extent == 1) {
    return std::nullopt;
  }
  // Rows that are not neighbours take more cache lines and pages.
  constexpr double kScattered = 1.3;
  const auto costOf = [&](const MapTiling& tiling) {
    const bool skipsAnAxis =
        tiling.unrolled.index == space.innermost.index &&
        strideAlong(body, body.destination, tiling.vectorized.index) != tiling.run;
    return TileCost(body, tiling).perElement() * (skipsAnAxis ? kScattered : 1);
  };
  const std::vector<MapTiling> tilings = tilingsOf(scheduling, space);
  const auto best = std::ranges::min_element(tilings, {}, costOf);
  const MapTiling plain = {
      space.innermost, {0, 1}, lanesAlong(body, space.innermost, scheduling.unit), 1};
  // The estimates are rough, and the plain loops are smaller.
  constexpr double kLeastGain = 1.15;
  if (best == tilings.end() || costOf(*best) * kLeastGain > costOf(plain)) return std::nullopt;

  std::vector<Axis> outerAxes = space.taskAxes;
  std::erase_if(outerAxes, [&](const Axis& axis) {
    return axis.index == best->vectorized.index || axis.index == best->unrolled.index;
  });
  return TileSchedule(scheduling, *best).build(outerAxes);
}

}  // namespace pirc::cpu
