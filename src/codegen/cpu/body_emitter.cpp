#include "codegen/cpu/body_emitter.h"

#include <bit>
#include <utility>

#include "support/text.h"

namespace pirc::cpu {

using loop::Ref;

namespace {

bool isInlineFunction(const ScalarNode& node) {
  return infoOf(node.op).cost >= infoOf(ScalarOp::Exp).cost && node.op != ScalarOp::Lgamma &&
         node.dtype != DType::Float64;
}

}  // namespace

void BodyEmitter::store(const Point& point, Ref accumulator) {
  setAccumulator(accumulator);
  storeResult(evaluate(body().result, point), point);
}

void BodyEmitter::hoistLoads(const Point& point) {
  const auto isGiven = [&](DimExpr symbol) {
    return !isIndexSymbol(symbol) || point.indices.contains(symbol);
  };
  for (int id = 0; id < std::ssize(body().nodes); ++id) {
    const ScalarNode& node = nodeAt(id);
    if (node.kind == ScalarNode::Kind::Load && node.buffer != resultBuffer_ &&
        std::ranges::all_of(node.expr.symbols(), isGiven)) {
      evaluate(id, point);
    }
  }
}

bool BodyEmitter::interleaves(int node) const {
  std::vector<bool> follows;  // for each node, whether such a function leads to it
  for (const ScalarNode& each : std::span(body().nodes).first(node + 1)) {
    follows.push_back(each.kind == ScalarNode::Kind::Apply &&
                      (isInlineFunction(each) ||
                       std::ranges::any_of(each.operands, [&](int id) { return follows[id]; })));
  }
  return follows.back();
}

size_t BodyEmitter::groupSize(int node, std::span<const Point> points) const {
  const int lanes = points[0].lanes;
  if (lanes == 1 || !interleaves(node)) return 1;
  const int most = kInterleavedVectors * unit_.bytes / (lanes * static_cast<int>(sizeof(float)));
  size_t size = 1;
  while (size < points.size() && std::cmp_less(size, std::min(most, kInterleavedVectors)) &&
         points[size].lanes == lanes) {
    ++size;
  }
  return std::bit_floor(size);
}

loop::Refs BodyEmitter::evaluateAll(int node, std::span<const Point> points,
                                    std::span<const Ref> accumulators) {
  loop::Refs values;
  while (values.size() < points.size()) {
    const auto rest = points.subspan(values.size());
    std::map<int, loop::Refs> known;
    const loop::Refs group =
        evaluateGroup(node, rest.first(groupSize(node, rest)),
                      accumulators.subspan(std::min(values.size(), accumulators.size())), known);
    values.insert(values.end(), group.begin(), group.end());
  }
  return values;
}

// A function is applied to the concat of its operands, which LLVM splits instruction by
// instruction.
loop::Refs BodyEmitter::evaluateGroup(int id, std::span<const Point> points,
                                      std::span<const Ref> accumulators,
                                      std::map<int, loop::Refs>& known) {
  if (const auto found = known.find(id); found != known.end()) return found->second;
  const ScalarNode& node = nodeAt(id);
  loop::Refs values;
  if (points.size() == 1 || !interleaves(id)) {
    for (size_t i = 0; i < points.size(); ++i) {
      setAccumulator(accumulators.empty() ? loop::kNone : accumulators[i]);
      values.push_back(evaluate(id, points[i]));
    }
    return known[id] = values;
  }
  const std::vector<loop::Refs> operands = mapTo(
      node.operands, [&](int each) { return evaluateGroup(each, points, accumulators, known); });
  const int lanes = points[0].lanes;
  const auto differs = [&](const loop::Refs& each) {
    return builder_.typeOf(each[0]).lanes == lanes && each[0] != each[1];
  };
  if (isInlineFunction(node) && std::ranges::any_of(operands, differs)) {
    const Ref whole = emitApply(
        node, mapTo(operands, [&](const loop::Refs& each) {
          return builder_.concat(mapTo(each, [&](Ref one) { return builder_.splat(one, lanes); }));
        }));
    for (int i = 0; i < std::ssize(points); ++i) {
      values.push_back(builder_.extract(whole, i * lanes, lanes));
    }
    return known[id] = values;
  }
  for (size_t i = 0; i < points.size(); ++i) {
    const loop::Refs own = mapTo(operands, [&](const loop::Refs& each) { return each[i]; });
    if (node.op == ScalarOp::Checked) emitCheck(own[0], points[i]);
    values.push_back(node.op == ScalarOp::Checked ? own[1] : emitApply(node, own));
  }
  return known[id] = values;
}

// Each group is stored before the next is computed, which frees its registers.
void BodyEmitter::storeAll(std::span<const Point> points, std::span<const Ref> accumulators) {
  for (size_t done = 0; done < points.size();) {
    const auto rest = points.subspan(done);
    // In a scan or a scatter, a point may read what the one before it stores.
    const size_t size = body().accumulation ? 1 : groupSize(body().result, rest);
    for (const Ref value : evaluateAll(body().result, rest.first(size),
                                       accumulators.subspan(std::min(done, accumulators.size())))) {
      storeResult(value, points[done++]);
    }
  }
}

void BodyEmitter::storeTogether(std::span<const Point> points, std::span<const Ref> accumulators) {
  const ScalarNode& root = nodeAt(body().result);
  if (root.op != ScalarOp::Quantize) {
    return storeAll(Points(points.rbegin(), points.rend()),
                    loop::Refs(accumulators.rbegin(), accumulators.rend()));
  }
  const int lanes = points[0].lanes;
  loop::Refs floats = evaluateAll(root.operands[0], points, accumulators);
  for (Ref& value : floats) value = builder_.splat(value, lanes);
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
