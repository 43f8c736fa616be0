// The emitter's reductions. Where the lanes are different results, each lane reduces by itself;
// where they would all be one result, the lanes share out its innermost loop.
#include <limits>

#include "codegen/cpu/body_emitter.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

using loop::Ref;
using Kind = ScalarNode::Kind;

// Enough independent sums to hide the latency of an addition.
constexpr int kPartialSums = 4;

int64_t extremeInteger(DType dtype, bool highest) {
  if (dtype == DType::Bool) return highest ? 1 : 0;
  if (dtype == DType::UInt8) return highest ? std::numeric_limits<uint8_t>::max() : 0;
  const int64_t largest = std::numeric_limits<int64_t>::max() >> (64 - 8 * sizeOf(dtype));
  return highest ? largest : -largest - 1;
}

}  // namespace

BodyEmitter::ReductionKey BodyEmitter::keyOf(int node, const Point& point) const {
  const Dims& indices = body_.nodes[node].indices;
  Dims values = mapTo(indices, [&](DimExpr index) { return point.indices.at(index); });
  if (point.varies(indices)) values.insert(values.end(), {point.lanes, point.count});
  return {node, values};
}

std::optional<Ref> BodyEmitter::knownReduction(int node, const Point& point) const {
  const auto known = reductions_.find(keyOf(node, point));
  if (known == reductions_.end() || !builder_.isVisible(known->second)) return std::nullopt;
  return known->second;
}

void BodyEmitter::computeReductions(const std::vector<Point>& points) {
  const auto isBound = [&](DimExpr index) { return points[0].indices.contains(index); };
  for (int node = 0; node < std::ssize(body_.nodes); ++node) {
    const ScalarNode& it = body_.nodes[node];
    if (it.kind != Kind::Reduce || !std::ranges::all_of(it.indices, isBound)) continue;
    std::vector<Point> together = points;
    std::erase_if(together, [&](const Point& point) {
      return !point.varies(it.indices) || boundsVary(it, point) || knownReduction(node, point);
    });
    if (!together.empty()) reduceAcrossLanes(node, together);
    for (const Point& point : points) reduction(node, point);
  }
}

bool BodyEmitter::boundsVary(const ScalarNode& reduction, const Point& point) const {
  return std::ranges::any_of(reduction.loops, [&](const ReductionLoop& loop) {
    return point.varies(body_.indicesIn(loop.begin)) || point.varies(body_.indicesIn(loop.end));
  });
}

Ref BodyEmitter::reduction(int node, const Point& point) {
  if (const std::optional<Ref> known = knownReduction(node, point)) return *known;
  const ScalarNode& it = body_.nodes[node];
  if (boundsVary(it, point)) {
    const Ref packed = laneByLane(node, point);
    reductions_[keyOf(node, point)] = packed;
  } else if (point.varies(it.indices)) {
    reduceAcrossLanes(node, {point});
  } else if (body_.readsRuns(it)) {
    const Ref total = reduceAlongLanes(it, point.single(0));
    reductions_[keyOf(node, point)] = total;
  } else {
    reduceAcrossLanes(node, {point.single(0)});
  }
  return reductions_.at(keyOf(node, point));
}

Ref BodyEmitter::termOf(const ScalarNode& reduction, const Point& point) {
  Evaluation at = {point};
  if (reduction.termDestination) store(reduction.operands[0], *reduction.termDestination, at);
  return evaluate(reduction.operands[0], at);
}

loop::Refs BodyEmitter::accumulate(const ScalarNode& reduction, const Point& point, int64_t width,
                                   const loop::Refs& initial, const Fill& loops) {
  const auto plainly = [&] {
    const Accumulators totals(builder_, initial, false);
    loops(totals, [] {});
    return totals.results();
  };
  if (!reduction.isLongSum(width)) return plainly();
  // Counting serves any nest of loops, and costs one branch.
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
  DimExpr iterations = 1;
  for (const ReductionLoop& loop : reduction.loops) {
    const DimExpr length = bound(loop.end, point) - bound(loop.begin, point);
    iterations = iterations *
                 builder_.name(&loop == &reduction.loops.back() ? ceilDiv(length, width) : length);
  }
  return builder_.choose(atMost(iterations, kReductionBlock), plainly, inBlocks);
}

void BodyEmitter::reduceAcrossLanes(int node, const std::vector<Point>& points) {
  const ScalarNode& it = body_.nodes[node];
  const auto fill = [&](const Accumulators& totals, const loop::Builder::Body& endIteration) {
    forLoops(it.loops, points, [&](const std::vector<Point>& inside) {
      for (size_t i = 0; i < inside.size(); ++i) {
        const Ref term = termOf(it, inside[i]);
        totals.set(i, combine(it, totals.get(i), term));
      }
      endIteration();
    });
  };
  const loop::Refs initial =
      mapTo(points, [&](const Point& point) { return builder_.splat(identity(it), point.lanes); });
  const loop::Refs totals = accumulate(it, points[0], 1, initial, fill);
  for (size_t i = 0; i < points.size(); ++i) reductions_[keyOf(node, points[i])] = totals[i];
}

Ref BodyEmitter::reduceAlongLanes(const ScalarNode& reduction, const Point& point) {
  const ReductionLoop& inner = reduction.loops.back();
  const int lanes = unit_.lanesFor(reduction.dtype, inner.end - inner.begin);
  const Ref numbers = builder_.pack(mapTo(
      sequence(0, lanes), [&](int64_t lane) { return builder_.integer(DType::Int32, lane); }));

  const auto termAt = [&](const Point& outside, const Slot& slot) {
    const Ref term = termOf(reduction, outside.across(inner.index, slot));
    if (slot.count == lanes) return term;
    const Ref count = builder_.cast(builder_.index(slot.count), DType::Int32);
    const Ref inUse = builder_.apply(ScalarOp::Less, {numbers, count});
    return builder_.apply(ScalarOp::Select, {inUse, term, identity(reduction)});
  };
  const auto fill = [&](const Accumulators& sums, const loop::Builder::Body& endIteration) {
    const auto outerLoops = std::span(reduction.loops).first(reduction.loops.size() - 1);
    forLoops(outerLoops, {point}, [&](const std::vector<Point>& outside) {
      const DimExpr begin = bound(inner.begin, outside[0]);
      const DimExpr end = max(bound(inner.end, outside[0]), begin);
      builder_.forSlots(begin, end, lanes, kPartialSums, [&](const std::vector<Slot>& slots) {
        for (size_t i = 0; i < slots.size(); ++i) {
          const Ref term = termAt(outside[0], slots[i]);
          sums.set(i, combine(reduction, sums.get(i), term));
        }
        endIteration();
      });
    });
  };
  const loop::Refs initial(kPartialSums, builder_.splat(identity(reduction), lanes));
  const loop::Refs partial =
      accumulate(reduction, point, int64_t{lanes} * kPartialSums, initial, fill);

  Ref total = partial[0];
  for (const Ref sum : std::span(partial).subspan(1)) total = combine(reduction, total, sum);
  for (int half = lanes / 2; half > 0; half /= 2) {
    const Ref low = builder_.extract(total, 0, half);
    total = combine(reduction, low, builder_.extract(total, half, half));
  }
  return total;
}

// The points have the same bounds.
void BodyEmitter::forLoops(std::span<const ReductionLoop> loops, const std::vector<Point>& points,
                           const std::function<void(const std::vector<Point>&)>& body) {
  if (loops.empty()) return body(points);
  const ReductionLoop& outer = loops.front();
  const DimExpr begin = bound(outer.begin, points[0]);
  builder_.loop(begin, bound(outer.end, points[0]), 1, [&](DimExpr value) {
    const auto inside = mapTo(points, [&](const Point& p) { return p.at(outer.index, value); });
    forLoops(loops.subspan(1), inside, body);
  });
}

DimExpr BodyEmitter::bound(DimExpr expr, const Point& point) {
  Evaluation at = {point};
  return resolve(expr, at).value();
}

Ref BodyEmitter::identity(const ScalarNode& reduction) {
  const DType dtype = reduction.dtype;
  if (reduction.op == ScalarOp::Add || reduction.op == ScalarOp::Mul) {
    const int unit = reduction.op == ScalarOp::Mul ? 1 : 0;
    return isFloat(dtype) ? builder_.real(dtype, unit) : builder_.integer(dtype, unit);
  }
  const bool highest = reduction.op == ScalarOp::Min;
  if (!isFloat(dtype)) return builder_.integer(dtype, extremeInteger(dtype, highest));
  const double infinity = std::numeric_limits<double>::infinity();
  return builder_.real(dtype, highest ? infinity : -infinity);
}

Ref BodyEmitter::combine(const ScalarNode& reduction, Ref total, Ref term) {
  return joinTerm(reduction.op, reduction.dtype, total, term,
                  [&](ScalarOp op, DType, std::vector<Ref> operands) {
                    return builder_.apply(op, std::move(operands));
                  });
}

}  // namespace pirc::cpu
