// The loops follow the result's order in memory, with vectors along the innermost axis. The
// exception is the axes of a row, which go inside all others.
#include "codegen/body/index_symbols.h"
#include "codegen/body/iteration_space.h"
#include "codegen/body/reductions.h"
#include "codegen/cpu/body_emitter.h"
#include "codegen/cpu/map_lanes.h"
#include "codegen/cpu/materialize_terms.h"
#include "codegen/cpu/narrow_indices.h"
#include "codegen/cpu/schedule.h"
#include "codegen/cpu/schedule_tiles.h"
#include "codegen/cpu/schedule_transpose.h"
#include "codegen/cpu/short_axes.h"
#include "codegen/cpu/zip.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

class MapSchedule {
 public:
  MapSchedule(Scheduling& scheduling, const IterationSpace& space)
      : body_(scheduling.body),
        builder_(scheduling.builder),
        emitter_(builder_, body_, scheduling.unit, scheduling.resultBuffer()),
        space_(space),
        hasReductions_(std::ranges::any_of(body_.nodes, &ScalarNode::isReduction)) {
    if (space_.rowAxes.size() == 1) {
      materializeCostlyTerms(body_, scheduling.views, space_.rowAxes[0]);
    }
    if (canVectorize(scheduling.unit)) chooseVectors(scheduling.unit);
  }

  DimExpr build() {
    const std::span<const Axis> taskAxes = space_.taskAxes;
    if (overlapsRows()) return buildOverlappedRows();
    if (space_.innermostIsInRow || lanes_ == 1) {
      return forTasks(taskAxes, 1,
                      [&](const Point& point, DimExpr) { forRow({point}, space_.rowAxes); });
    }
    const auto outerAxes = taskAxes.first(taskAxes.size() - 1);
    const auto cover = [&](const Point& point, DimExpr begin, DimExpr end) {
      if (!hasReductions_) emitter_.hoistLoads(point);
      forVectors(point, begin, end, [&](const Points& points) { forRow(points, space_.rowAxes); });
    };
    const DimExpr extent = space_.innermost.extent;
    const int64_t block = int64_t{lanes_} * unroll_ * iterationsInTask();
    if (extent.range().max <= std::max(block, kShortAxis)) {
      return forTasks(outerAxes, min(extent, 1),
                      [&](const Point& point, DimExpr) { cover(point, 0, extent); });
    }
    return forTasks(outerAxes, ceilDiv(extent, block), [&](const Point& point, DimExpr number) {
      const auto [begin, end] = blockOf(builder_, extent, block, number);
      cover(point, begin, end);
    });
  }

 private:
  // A task is a block of the innermost axis, unless that axis is short.
  static constexpr int64_t kVectorsInBlock = 64;
  static constexpr int64_t kShortAxis = 128;

  int64_t iterationsInTask() const {
    constexpr int64_t kIterationsOfShortReductions = 16;
    if (!hasReductions_) return std::max<int64_t>(kVectorsInBlock / unroll_, 1);
    const auto isLong = [&](const ScalarNode& node) {
      return node.isReduction() && !isShortReduction(body_, node);
    };
    return std::ranges::any_of(body_.nodes, isLong) ? 1 : kIterationsOfShortReductions;
  }

  // Each reduction of a row ends in a chain of dependent instructions, which for a short row takes
  // longer than the loop. Rows that go through each reduction together overlap those chains.
  static constexpr int kOverlappedRows = 4;
  static constexpr int64_t kLongestOverlappedRow = 256;

  bool overlapsRows() const {
    constexpr int kMostCost = 128;
    return space_.innermostIsInRow && space_.rowAxes.size() == 1 && body_.sequential.empty() &&
           lanes_ > 1 && space_.innermost.extent.range().max <= kLongestOverlappedRow &&
           !space_.taskAxes.empty() && body_.cost() <= kMostCost;
  }

  DimExpr buildOverlappedRows() {
    const Axis& rows = space_.taskAxes.back();
    const auto outerAxes = std::span(space_.taskAxes).first(space_.taskAxes.size() - 1);
    const DimExpr blocks = ceilDiv(rows.extent, kOverlappedRows);
    return forTasks(outerAxes, blocks, [&](const Point& point, DimExpr number) {
      const auto [begin, end] = blockOf(builder_, rows.extent, kOverlappedRows, number);
      builder_.forStrips(begin, end, 1, kOverlappedRows, [&](const std::vector<Strip>& strips) {
        forRow(mapTo(strips, [&](const Strip& row) { return point.at(rows.index, row.first); }),
               space_.rowAxes);
      });
    });
  }

  // Whether the lanes should run along the innermost axis. They are better spent within a reduction
  // that reads a long row for each of them, and the lanes of a scatter could collide.
  bool canVectorize(const VectorUnit& unit) const {
    const Axis& axis = space_.innermost;
    const int lanes = lanesAlong(body_, axis, unit);
    const auto isHorizontal = [&](const ScalarNode& node) {
      if (!node.isReduction() || !contains(node.indices, axis.index)) return false;
      const auto isOwnRow = [&](const ScalarNode& load) {
        return load.kind == ScalarNode::Kind::Load && contains(load.indices, axis.index) &&
               contains(load.indices, node.loops.back().index);
      };
      const bool suitsVertical = readsShortRows(body_, node, axis.index, lanes) ||
                                 std::ranges::none_of(body_.nodes, isOwnRow);
      return suitsHorizontal(body_, node) &&
             !(lanes >= lanesInChunk(DType::Float32) && suitsVertical);
    };
    return std::ranges::none_of(body_.nodes, isHorizontal) && !boundsVaryAlong(body_, axis) &&
           !body_.isSequential(axis) &&
           !contains(body_.indicesBehindData(body_.destination), axis.index);
  }

  void chooseVectors(const VectorUnit& unit) {
    const DimExpr extent = space_.innermost.extent;
    lanes_ = lanesAlong(body_, space_.innermost, unit);
    // Several sums in flight hide the latency of an addition. A few cheap vectors need no loop.
    constexpr int kSumsInFlight = 4;
    constexpr int kUnrolledCost = 64;
    constexpr int kInterleavedCost = 256;
    const int64_t vectors = ceilDiv(extent, lanes_).range().max;
    const auto isUnrolled = [&](const ScalarNode& node) {
      return readsShortRows(body_, node, space_.innermost.index, lanes_);
    };
    if (std::ranges::any_of(body_.nodes, isUnrolled)) return;
    if (hasReductions_ && !space_.innermostIsInRow) {
      unroll_ = vectors <= int64_t{2} * kSumsInFlight ? static_cast<int>(vectors) : kSumsInFlight;
    } else if (extent.constant() && vectors * (body_.cost() + 1) <= kUnrolledCost) {
      unroll_ = static_cast<int>(vectors);
    } else if (lanes_ > 1 && body_.cost() <= kInterleavedCost &&
               emitter_.interleaves(body_.result)) {
      unroll_ = BodyEmitter::kInterleavedVectors;
    }
  }

  // Makes `blocks` tasks for each point of the axes, and returns the number of all tasks.
  DimExpr forTasks(std::span<const Axis> axes, DimExpr blocks,
                   const std::function<void(const Point&, DimExpr block)>& body) {
    Dims extents = extentsOf(axes);
    extents.push_back(blocks);
    // Empty rows need no reductions, and so no tasks.
    DimExpr anyWork = 1;
    for (const Axis& axis : space_.rowAxes) anyWork = min(anyWork, axis.extent);
    return anyWork * builder_.forTasks(extents, [&](const Dims& task) {
      body(Point().at(axes, task), task.back());
    });
  }

  void forVectors(const Point& point, DimExpr begin, DimExpr end,
                  const std::function<void(const Points&)>& body) {
    const DimExpr index = space_.innermost.index;
    builder_.forStrips(begin, end, lanes_, unroll_, [&](const std::vector<Strip>& strips) {
      body(mapTo(strips, [&](const Strip& strip) { return point.across(index, strip); }));
    });
  }

  void forRow(const Points& points, std::span<const Axis> axes) {
    emitter_.hoistReductions(points);
    if (axes.empty()) return emitter_.storeAll(points);
    const Axis& axis = axes.front();
    const auto inside = [&](const Points& more) { forRow(more, axes.subspan(1)); };
    if (axis.index == space_.innermost.index && lanes_ > 1) {
      for (const Point& point : points) forVectors(point, 0, axis.extent, inside);
      return;
    }
    builder_.loop(0, axis.extent, 1, [&](DimExpr value) {
      inside(mapTo(points, [&](const Point& point) { return point.at(axis.index, value); }));
    });
  }

  ScalarBody& body_;
  loop::Builder& builder_;
  BodyEmitter emitter_;
  const IterationSpace& space_;
  bool hasReductions_;
  int lanes_ = 1;
  int unroll_ = 1;
};

}  // namespace

DimExpr scheduleMap(Scheduling& scheduling) {
  collapseReductionLoops(scheduling.body);
  narrowIndices(scheduling.body);
  const IterationSpace space(scheduling.body, scheduling.views.back());
  if (const std::optional<DimExpr> tasks = scheduleTranspose(scheduling, space)) return *tasks;
  if (const std::optional<DimExpr> tasks = scheduleTiles(scheduling, space)) return *tasks;
  return MapSchedule(scheduling, space).build();
}

}  // namespace pirc::cpu
