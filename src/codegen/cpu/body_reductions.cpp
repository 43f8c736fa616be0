// The emitter's reductions. In a vertical one each lane computes a result of its own. In a
// horizontal one the lanes divide the innermost loop of one result, and are combined at the end.
#include "codegen/body/reductions.h"
#include "codegen/cpu/body_emitter.h"
#include "codegen/cpu/short_axes.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

using loop::Ref;

// Enough independent sums to hide the latency of an addition.
constexpr int kPartialSums = 4;

}  // namespace

void BodyEmitter::hoistReductions(const Points& points) {
  for (const int node : invariantReductions(body(), points[0])) {
    const ScalarNode& reduction = nodeAt(node);
    Points vertical = points;
    std::erase_if(vertical, [&](const Point& point) {
      return !point.varies(reduction.indices) || point.varies(body().indicesInBounds(reduction)) ||
             isInCache(node, point);
    });
    if (!vertical.empty()) {
      const loop::Refs totals = reduceVertically(reduction, vertical);
      for (size_t i = 0; i < totals.size(); ++i) addToCache(node, vertical[i], totals[i]);
    }
    for (const Point& point : points) evaluate(node, point);
  }
}

Ref BodyEmitter::emitReduction(int node, const Point& point) {
  const ScalarNode& reduction = nodeAt(node);
  if (point.varies(body().indicesInBounds(reduction))) return scalarize(node, point);
  if (point.varies(reduction.indices)) return reduceVertically(reduction, {point})[0];
  const Point scalar = point.singleLane(0);
  return suitsHorizontal(body(), reduction) ? reduceHorizontally(reduction, scalar)
                                            : reduceVertically(reduction, {scalar})[0];
}

Ref BodyEmitter::reduceUnrolled(const ScalarNode& reduction, const Point& point) {
  const Run run = {reduction.loops[0].index, 0, *reduction.loops[0].end.constant()};
  loop::Refs terms;
  withRun(run, [&] { terms = termsOf(reduction, run.pointsAt(point)); });
  // Only a sum needs its identity, which turns -0 into 0.
  if (reduction.op == ScalarOp::Add) {
    terms[0] = combine(reduction, emitConstant(identityOf(reduction)), terms[0]);
  }
  const size_t chains = run.count >= int64_t{2} * kPartialSums ? kPartialSums : 1;
  for (size_t i = chains; i < terms.size(); ++i) {
    terms[i % chains] = combine(reduction, terms[i % chains], terms[i]);
  }
  for (size_t i = 1; i < chains; ++i) terms[0] = combine(reduction, terms[0], terms[i]);
  return builder_.splat(terms[0], point.lanes);
}

loop::Refs BodyEmitter::reduceVertically(const ScalarNode& reduction, const Points& points) {
  const auto hasRowsAcrossLanes = [&](DimExpr index) {
    return points[0].varies({index}) && readsShortRows(body(), reduction, index, points[0].lanes);
  };
  if (std::ranges::any_of(reduction.indices, hasRowsAcrossLanes) && !reduction.termDestination) {
    return mapTo(points, [&](const Point& point) { return reduceUnrolled(reduction, point); });
  }
  const auto loops = [&](const Accumulators& totals, const loop::Builder::Body& endIteration) {
    nestLoops(reduction.loops, points, 1, [&](const Points& inside) {
      const loop::Refs terms = termsOf(reduction, inside);
      for (size_t i = 0; i < terms.size(); ++i) {
        totals.set(i, combine(reduction, totals.get(i), terms[i]));
      }
      endIteration();
    });
  };
  const Ref identity = emitConstant(identityOf(reduction));
  const loop::Refs initial =
      mapTo(points, [&](const Point& point) { return builder_.splat(identity, point.lanes); });
  return accumulate(reduction, points[0], 1, initial, loops);
}

Ref BodyEmitter::reduceHorizontally(const ScalarNode& reduction, const Point& point) {
  const ReductionLoop& inner = reduction.loops.back();
  const int lanes = unit_.lanesFor(reduction.dtype, inner.end - inner.begin);
  const Ref laneNumbers = builder_.pack(mapTo(
      sequence(0, lanes), [&](int64_t lane) { return builder_.integer(DType::Int32, lane); }));
  const Ref identity = emitConstant(identityOf(reduction));

  const auto maskedTerm = [&](Ref term, const Strip& strip) {
    if (strip.count == lanes) return term;
    const Ref count = builder_.cast(builder_.index(strip.count), DType::Int32);
    const Ref mask = builder_.apply(ScalarOp::Less, {laneNumbers, count});
    return builder_.apply(ScalarOp::Select, {mask, term, identity});
  };
  const auto loops = [&](const Accumulators& sums, const loop::Builder::Body& endIteration) {
    const auto outerLoops = std::span(reduction.loops).first(reduction.loops.size() - 1);
    nestLoops(outerLoops, {point}, 1, [&](const Points& outside) {
      const DimExpr begin = resolve(inner.begin, outside[0]);
      const DimExpr end = max(resolve(inner.end, outside[0]), begin);
      builder_.forStrips(begin, end, lanes, kPartialSums, [&](const std::vector<Strip>& strips) {
        const loop::Refs terms = termsOf(reduction, mapTo(strips, [&](const Strip& strip) {
                                           return outside[0].across(inner.index, strip);
                                         }));
        for (size_t i = 0; i < strips.size(); ++i) {
          sums.set(i, combine(reduction, sums.get(i), maskedTerm(terms[i], strips[i])));
        }
        endIteration();
      });
    });
  };
  const loop::Refs initial(kPartialSums, builder_.splat(identity, lanes));
  const loop::Refs partial =
      accumulate(reduction, point, int64_t{lanes} * kPartialSums, initial, loops);

  Ref total = partial[0];
  for (const Ref sum : std::span(partial).subspan(1)) total = combine(reduction, total, sum);
  return builder_.reduceLanes(total, [&](Ref a, Ref b) { return combine(reduction, a, b); });
}

loop::Refs BodyEmitter::accumulate(const ScalarNode& reduction, const Point& point, int64_t width,
                                   const loop::Refs& initial, const Loops& loops) {
  const auto inOneBlock = [&] {
    const Accumulators totals(builder_, initial, false);
    loops(totals, [] {});
    return totals.results();
  };
  if (!isLongSum(reduction, width)) return inOneBlock();
  // A counter ends the blocks. That works for any nest of loops, and costs one branch.
  const auto inBlocks = [&] {
    const Accumulators totals(builder_, initial, true);
    const Ref counter = builder_.variable(builder_.index(kReductionBlock));
    loops(totals, [&] {
      const Ref left = builder_.apply(ScalarOp::Sub, {builder_.get(counter), builder_.index(1)});
      builder_.set(counter, left);
      builder_.when(equal(builder_.name(left), 0), [&] {
        totals.endBlock();
        builder_.set(counter, builder_.index(kReductionBlock));
      });
    });
    return totals.results();
  };
  DimExpr tripCount = 1;
  for (const ReductionLoop& loop : reduction.loops) {
    const DimExpr end = resolve(loop.end, point);
    const DimExpr length = end - resolve(loop.begin, point);
    const bool isInnermost = &loop == &reduction.loops.back();
    tripCount = tripCount * builder_.name(isInnermost ? ceilDiv(length, width) : length);
  }
  return builder_.choose(atMost(tripCount, kReductionBlock), inOneBlock, inBlocks);
}

loop::Refs BodyEmitter::termsOf(const ScalarNode& reduction, const Points& points) {
  loop::Refs terms = evaluateAll(reduction.operands[0], points);
  for (size_t i = 0; i < terms.size() && reduction.termDestination; ++i) {
    emitStore(terms[i], *reduction.termDestination, points[i]);
  }
  return terms;
}

Ref BodyEmitter::combine(const ScalarNode& reduction, Ref total, Ref term) {
  return combineTerm(reduction.op, reduction.dtype, total, term,
                     [&](ScalarOp op, DType, loop::Refs operands) {
                       return builder_.apply(op, std::move(operands));
                     });
}

}  // namespace pirc::cpu
