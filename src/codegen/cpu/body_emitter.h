// Writes a ScalarBody as loop IR, at the points that a schedule chooses. A value is a vector of the
// point's lanes, or a scalar if it is the same in all of them.
#pragma once

#include "codegen/body/body_walker.h"
#include "codegen/cpu/accumulators.h"
#include "codegen/cpu/loop/builder.h"
#include "target/vector_unit.h"

namespace pirc::cpu {

class BodyEmitter final : public BodyWalker<loop::Ref> {
 public:
  BodyEmitter(loop::Builder& builder, const ScalarBody& scalarBody, const VectorUnit& unit,
              int resultBuffer)
      : BodyWalker(scalarBody), builder_(builder), unit_(unit), resultBuffer_(resultBuffer) {}

  // So many vectors hide the latency of a multiply-add.
  static constexpr int kInterleavedVectors = 4;
  // Whether `evaluateAll` gains from several points.
  bool interleaves(int node) const;

  // Emits the reductions that need no more indices than the points have, each in one loop for all
  // the points. Inner loops then find their results in the cache.
  void hoistReductions(const Points& points);
  // Emits the loads from operands that need no more indices than the scalar point has. The builder
  // then hoists what is computed from them. The loops that follow must run at least once.
  void hoistLoads(const Point& point);
  // Computes the body's result, and stores it.
  void store(const Point& point, loop::Ref accumulator = loop::kNone);
  // The node's value at each point, given the accumulator of each if it needs one. A function such
  // as exp is a long chain of dependent instructions, so those of several points are interleaved.
  loop::Refs evaluateAll(int node, std::span<const Point> points,
                         std::span<const loop::Ref> accumulators = {});
  // Computes the results in that way, and stores them from the first to the last.
  void storeAll(std::span<const Point> points, std::span<const loop::Ref> accumulators = {});
  // The same for a power of two of points of one width, from the last to the first. Their results
  // are quantised as one vector, which takes the fewest instructions if it fills a register.
  void storeTogether(std::span<const Point> points, std::span<const loop::Ref> accumulators);
  // Stores a value that the schedule has computed for the point.
  void storeResult(loop::Ref value, const Point& point) {
    emitStore(value, body().destination, point);
  }

  // Consecutive values of an index, at each of which the body is evaluated.
  struct Run {
    DimExpr index, first;
    int64_t count;

    Points pointsAt(const Point& point) const;
  };
  // While `body` runs, the loads of the run's points may read each other's elements.
  void withRun(const Run& run, const loop::Builder::Body& body);
  // Computes and stores the results at `point` for each value of the run.
  void storeRun(const Point& point, const Run& run);

 private:
  loop::Ref emitConstant(const ScalarNode& constant) override;
  loop::Ref emitIndex(int node, const LaneAccess& access, const Point& point) override;
  loop::Ref emitLoad(int node, const LaneAccess& access, const Point& point) override;
  loop::Ref emitApply(const ScalarNode& node, const loop::Refs& operands) override;
  loop::Ref emitReduction(int node, const Point& point) override;
  void emitCheck(const loop::Ref& condition, const Point& point) override;
  void emitLoop(DimExpr begin, DimExpr end, int step,
                const std::function<void(DimExpr)>& body) override;
  DimExpr symbolFor(const loop::Ref& index, Range) override {
    return builder_.name(builder_.cast(index, DType::Int64));
  }
  // The builder merges equal computations by itself, but not equal loops.
  bool isCached(const ScalarNode& node) const override { return node.isReduction(); }
  int currentScope() const override { return builder_.scope(); }
  bool isScopeOpen(int scope) const override { return builder_.isOpen(scope); }

  // How many of the points, from the first, evaluate the node together.
  size_t groupSize(int node, std::span<const Point> points) const;
  loop::Refs evaluateGroup(int node, std::span<const Point> points,
                           std::span<const loop::Ref> accumulators,
                           std::map<int, loop::Refs>& known);
  void emitStore(loop::Ref value, DimExpr destination, const Point& point);
  // Evaluates the node for each lane apart, and packs the values.
  loop::Ref scalarize(int node, const Point& point);

  loop::Address addressIn(int buffer, DType dtype, DimExpr offset) {
    return builder_.address(builder_.buffer(buffer), dtype, offset);
  }

  // ---- In body_accesses.cpp

  // A vector whose lanes are strided or irregular, in the cheapest of the ways below.
  loop::Ref loadApart(int node, const Point& point);
  // How far below and above a load's element the body is sure to read others.
  Range neighboursOf(const ScalarNode& load, const Point& point) const;
  std::optional<loop::Ref> loadAndPick(const ScalarNode& load, const Point& point, Range around,
                                       int mostVectors);
  loop::Ref loadAndTranspose(const ScalarNode& load, const Point& point, Range around);
  std::optional<loop::Ref> gather(const ScalarNode& load, const Point& point);
  // Stores a power of two of results, which in each lane are neighbours from the point's on.
  void storeTransposed(std::span<const loop::Ref> columns, const Point& point);

  // ---- In body_reductions.cpp

  loop::Ref reduceUnrolled(const ScalarNode& reduction, const Point& point);
  loop::Refs reduceVertically(const ScalarNode& reduction, const Points& points);
  loop::Ref reduceHorizontally(const ScalarNode& reduction, const Point& point);
  // Emits the loops of a reduction. They call `endIteration` at the end of the innermost.
  using Loops = std::function<void(const Accumulators&, const loop::Builder::Body& endIteration)>;
  // Runs `loops` on an accumulator for each of `initial`, and returns the results. An iteration
  // covers `width` steps of the reduction's innermost loop.
  loop::Refs accumulate(const ScalarNode& reduction, const Point& point, int64_t width,
                        const loop::Refs& initial, const Loops& loops);
  loop::Refs termsOf(const ScalarNode& reduction, const Points& points);
  loop::Ref combine(const ScalarNode& reduction, loop::Ref total, loop::Ref term);

  loop::Builder& builder_;
  VectorUnit unit_;
  int resultBuffer_;
  std::vector<Run> runs_;
};

}  // namespace pirc::cpu
