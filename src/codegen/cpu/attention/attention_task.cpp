#include "codegen/cpu/attention/attention_task.h"

#include "codegen/body/index_symbols.h"
#include "codegen/cpu/zip.h"
#include "support/text.h"

namespace pirc::cpu {

using loop::Address;
using loop::Ref;
using loop::Refs;

AttentionTensor::AttentionTensor(const CompositeKernel& kernel, const Value* value,
                                 const Dims& whole)
    : CompositeTensor(kernel.kernel, kernel.views, value, whole),
      dtype(kernel.views[buffer()].dtype),
      length(whole.back()),
      stride(length == 1 ? 1 : strideAlong(whole.size() - 1)) {}

AttentionTask::AttentionTask(const CompositeKernel& kernel, const Place& place)
    : builder(kernel.builder),
      lanes(kernel.core.unit.bytes / static_cast<int>(sizeof(float))),
      op(kernel.composite()),
      query(kernel, op.query, {op.batch, op.heads, op.queries, op.depth}),
      key(kernel, op.key, {op.batch, op.keyHeads, op.keys, op.depth}),
      value(kernel, op.value, {op.batch, op.keyHeads, op.keys, op.valueDepth}),
      result(kernel, kernel.composite().result(), {op.batch, op.heads, op.queries, op.valueDepth}),
      scale_(kernel, op.scale, {1}),
      place_(place) {
  const Dims scores = {op.batch, op.heads, op.queries, op.keys};
  for (const auto& [condition, values] : op.masks) {
    masks.push_back({std::nullopt, AttentionTensor(kernel, values, scores)});
    if (condition != nullptr) masks.back().condition.emplace(kernel, condition, scores);
  }
}

// Among all the rows of the key head.
DimExpr AttentionTask::groupRow(DimExpr row) const {
  return nameWithin(builder, place_.firstRow + min(row, max(rows(), 1) - 1), {0, Range::kNoMax});
}

DimExpr AttentionTask::queryOf(DimExpr row) const {
  return builder.name(floorDiv(groupRow(row), max(op.groupSize, 1)));
}

DimExpr AttentionTask::keysSeenBy(DimExpr row) const {
  if (!op.causal) return op.keys;
  const DimExpr seen = min(max(queryOf(row) + 1 + op.diagonal(), 0), op.keys);
  return nameWithin(builder, seen, {0, Range::kNoMax});
}

bool AttentionTask::variesByRow(const AttentionTensor& tensor) const {
  return (tensor.variesAlong(1) && op.groupSize != 1) || tensor.variesAlong(2);
}

Address AttentionTask::elementAt(const AttentionTensor& tensor, const Dims& index) const {
  return builder.address(builder.buffer(tensor.buffer()), tensor.dtype, tensor.offsetAt(index));
}

Address AttentionTask::rowAt(const AttentionTensor& tensor, DimExpr row) const {
  const DimExpr inGroup = builder.name(mod(groupRow(row), max(op.groupSize, 1)));
  return elementAt(tensor, {place_.batch, place_.keyHead * op.groupSize + inGroup, queryOf(row)});
}

Address AttentionTask::keyAt(const AttentionTensor& tensor, DimExpr position) const {
  return elementAt(tensor, {place_.batch, place_.keyHead, position});
}

Address AttentionTask::along(const AttentionTensor& tensor, Address start, DimExpr element) const {
  return builder.advance(start, tensor.dtype, element * tensor.stride);
}

Ref AttentionTask::load(const AttentionTensor& tensor, Address address, int width,
                        DimExpr count) const {
  return builder.cast(builder.load(address, tensor.dtype, width, count), DType::Float32);
}

Ref AttentionTask::loadAlong(const AttentionTensor& tensor, Address start,
                             const Strip& strip) const {
  if (strip.lanes == 1) return load(tensor, along(tensor, start, strip.first));
  const auto whole = [&] {
    const Address first = builder.advance(start, tensor.dtype, strip.first);
    return Refs{load(tensor, first, strip.lanes, strip.count)};
  };
  const auto gathered = [&] {
    const Ref all = builder.pack(mapTo(sequence(0, strip.lanes), [&](int64_t lane) {
      return load(tensor, along(tensor, start, strip.first + min(lane, strip.count - 1)));
    }));
    if (strip.count == strip.lanes) return Refs{all};
    const Ref isUsed = lanesBelow(builder, strip.lanes, strip.count);
    return Refs{builder.apply(ScalarOp::Select, {isUsed, all, builder.real(DType::Float32, 0)})};
  };
  return builder.choose(equal(tensor.stride, 1), whole, gathered)[0];
}

void AttentionTask::storeAlong(Ref values, Address start, const Strip& strip) const {
  const auto store = [&](Ref part, Address address, DimExpr count) {
    builder.store(builder.cast(part, result.dtype), address, count);
  };
  const auto whole = [&] {
    store(values, builder.advance(start, result.dtype, strip.first), strip.count);
  };
  builder.when(equal(result.stride, 1), whole, [&] {
    // The unused lanes come first, and the last that is in use overwrites them.
    for (int lane = strip.lanes - 1; lane >= 0; --lane) {
      const DimExpr element = strip.first + min(lane, strip.count - 1);
      store(builder.extract(values, lane), along(result, start, element), 1);
    }
  });
}

void AttentionTask::prefetchAlong(const AttentionTensor& tensor, Address start, DimExpr first,
                                  int64_t count) const {
  if (tensor.stride != 1) return;
  builder.prefetch(along(tensor, start, first), loop::Cache::Second,
                   count * static_cast<int64_t>(sizeOf(tensor.dtype)));
}

Refs AttentionTask::loadAcross(const AttentionTensor& tensor, DimExpr firstRow, DimExpr first,
                               int count) const {
  const auto elementOf = [&](int64_t lane, int64_t element) {
    return along(tensor, rowAt(tensor, firstRow + lane), first + element);
  };
  const auto gathered = [&] {
    return mapTo(sequence(0, count), [&](int64_t element) {
      if (!variesByRow(tensor)) return builder.splat(load(tensor, elementOf(0, element)), lanes);
      return builder.pack(mapTo(sequence(0, lanes), [&](int64_t lane) {
        return load(tensor, elementOf(lane, element));
      }));
    });
  };
  if (count != kTransposed || !variesByRow(tensor)) return gathered();
  const auto transposed = [&] {
    Refs vectors;
    for (int inChunk = 0; inChunk < kTransposed; ++inChunk) {
      Refs chunks;
      for (int lane = inChunk; lane < lanes; lane += kTransposed) {
        chunks.push_back(load(tensor, elementOf(lane, 0), kTransposed, kTransposed));
      }
      vectors.push_back(builder.concat(chunks));
    }
    return zipChunks(builder, vectors);
  };
  return builder.choose(equal(tensor.stride, 1), transposed, gathered);
}

// The lanes past the last row hold the same bits as that, and store them again.
void AttentionTask::storeAcross(const Refs& values, DimExpr firstRow, DimExpr first) const {
  const bool transposes = values.size() == kTransposed;
  const Refs zipped = transposes ? zipChunks(builder, values) : Refs();
  for (int lane = 0; lane < lanes; ++lane) {
    const Address start = rowAt(result, firstRow + lane);
    if (transposes) {
      const int inChunk = lane % kTransposed;
      storeAlong(builder.extract(zipped[inChunk], lane - inChunk, kTransposed), start,
                 {first, kTransposed, kTransposed});
      continue;
    }
    for (int i = 0; i < std::ssize(values); ++i) {
      storeAlong(builder.extract(values[i], lane), start, {first + i});
    }
  }
}

Ref AttentionTask::loadScale() const { return load(scale_, elementAt(scale_, {})); }

DimExpr nameWithin(loop::Builder& builder, DimExpr index, Range range) {
  if (!usesIndices(index)) return index;
  return builder.name(builder.index(index), {range.min, std::min(range.max, index.range().max)});
}

Ref lanesBelow(loop::Builder& builder, int lanes, DimExpr count) {
  const Ref numbers = builder.pack(
      mapTo(sequence(0, lanes), [&](int64_t lane) { return builder.integer(DType::Int32, lane); }));
  return builder.apply(ScalarOp::Less, {numbers, builder.cast(builder.index(count), DType::Int32)});
}

}  // namespace pirc::cpu
