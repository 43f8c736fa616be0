#include "codegen/cpu/body_emitter.h"

#include "support/text.h"

namespace pirc::cpu {

using loop::Ref;

void BodyEmitter::store(const Point& point, Ref accumulator) {
  setAccumulator(accumulator);
  storeResult(evaluate(body().result, point), point);
}

void BodyEmitter::storeTogether(std::span<const Point> points, std::span<const Ref> accumulators) {
  const ScalarNode& root = nodeAt(body().result);
  if (root.op != ScalarOp::Quantize) {
    for (size_t i = points.size(); i-- > 0;) store(points[i], accumulators[i]);
    return;
  }
  const int lanes = points[0].lanes;
  loop::Refs floats;
  for (size_t i = 0; i < points.size(); ++i) {
    setAccumulator(accumulators[i]);
    floats.push_back(builder_.splat(evaluate(root.operands[0], points[i]), lanes));
  }
  const Ref levels = builder_.quantize(builder_.concat(floats), root.dtype);
  for (auto i = static_cast<int>(points.size()); i-- > 0;) {
    storeResult(builder_.extract(levels, i * lanes, lanes), points[i]);
  }
}

Ref BodyEmitter::emitConstant(const ScalarNode& constant) {
  return isFloat(constant.dtype) ? builder_.real(constant.dtype, constant.real)
                                 : builder_.integer(constant.dtype, constant.integer);
}

Ref BodyEmitter::emitIndex(int node, const LaneAccess& access, const Point& point) {
  using enum LaneAccess::Pattern;
  const DType dtype = nodeAt(node).dtype;
  if (access.pattern == Uniform) return builder_.cast(builder_.index(access.first), dtype);
  if (access.pattern == Irregular) return scalarize(node, point);
  // Sums and products wrap around, so they may be computed in the result's width.
  const DType width = dtype == DType::Int32 ? dtype : DType::Int64;
  const auto scalar = [&](DimExpr value) { return builder_.cast(builder_.index(value), width); };
  const Ref lanes = builder_.pack(mapTo(sequence(0, point.lanes), scalar));
  const Ref steps = builder_.apply(ScalarOp::Mul, {lanes, scalar(access.stride)});
  return builder_.cast(builder_.apply(ScalarOp::Add, {steps, scalar(access.first)}), dtype);
}

Ref BodyEmitter::emitLoad(int node, const LaneAccess& access, const Point& point) {
  using enum LaneAccess::Pattern;
  if (access.pattern == Strided || access.pattern == Irregular) return loadApart(node, point);
  const DType dtype = nodeAt(node).dtype;
  const loop::Address first = addressIn(nodeAt(node).buffer, dtype, access.first);
  const auto loadScalar = [&] { return builder_.load(first, dtype); };
  const auto loadVector = [&] { return builder_.load(first, dtype, point.lanes, point.count); };
  if (access.pattern == Uniform) return loadScalar();
  if (access.pattern == Contiguous) return loadVector();
  const Ref result = builder_.variable(builder_.zero({dtype, point.lanes}));
  builder_.when(
      equal(access.stride, 1), [&] { builder_.set(result, loadVector()); },
      [&] { builder_.set(result, loadScalar()); });
  return builder_.get(result);
}

void BodyEmitter::emitStore(Ref value, DimExpr destination, const Point& point) {
  value = builder_.splat(value, point.lanes);
  const DimExpr offset = resolve(destination, point);
  const auto addressOf = [&](DimExpr where) {
    return addressIn(resultBuffer_, builder_.typeOf(value).dtype, where);
  };
  if (point.lane.constant()) return builder_.store(builder_.extract(value, 0), addressOf(offset));
  const LaneAccess access = classifyAccess(offset, point);
  if (access.pattern == LaneAccess::Pattern::Contiguous) {
    return builder_.store(value, addressOf(access.first), point.count);
  }
  // The idle lanes share the address of the last lane in use, so they are stored before it.
  for (int lane = static_cast<int>(point.count.range().max); lane-- > 0;) {
    const DimExpr where = substitute(offset, {{point.lane, min(lane, point.count - 1)}});
    builder_.store(builder_.extract(value, lane), addressOf(where));
  }
}

Ref BodyEmitter::emitApply(const ScalarNode& node, const loop::Refs& operands) {
  if (node.op == ScalarOp::Cast) return builder_.cast(operands[0], node.dtype);
  if (node.op == ScalarOp::Bitcast) return builder_.bitcast(operands[0], node.dtype);
  if (node.op == ScalarOp::Quantize) return builder_.quantize(operands[0], node.dtype);
  return builder_.apply(node.op, operands);
}

void BodyEmitter::emitCheck(const Ref& condition, const Point& point) {
  builder_.require(condition, point.count);
}

void BodyEmitter::emitLoop(DimExpr begin, DimExpr end, int step,
                           const std::function<void(DimExpr)>& body) {
  builder_.loop(begin, end, step, body);
}

Ref BodyEmitter::scalarize(int node, const Point& point) {
  return builder_.pack(mapTo(sequence(0, point.lanes), [&](int64_t lane) {
    return evaluate(node, point.singleLane(static_cast<int>(lane)));
  }));
}

}  // namespace pirc::cpu
