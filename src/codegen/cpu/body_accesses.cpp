// The emitter's loads and stores whose lanes are not neighbours in memory. No load reaches beyond
// the lowest and the highest element that the body is sure to read.
#include "codegen/body/index_symbols.h"
#include "codegen/cpu/body_emitter.h"
#include "codegen/cpu/short_axes.h"
#include "codegen/cpu/zip.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

using loop::Ref;

// Bools are shuffled as the bytes that memory holds.
DType movedAs(DType dtype) { return dtype == DType::Bool ? DType::UInt8 : dtype; }

// How far each lane is from the first, if the compiler knows.
std::optional<Ints> distancesOfLanes(DimExpr offset, const Point& point) {
  const DimExpr first = substitute(offset, {{point.lane, 0}});
  Ints distances;
  for (int lane = 0; lane < point.lanes; ++lane) {
    const auto distance = (substitute(offset, {{point.lane, lane}}) - first).constant();
    if (!distance) return std::nullopt;
    distances.push_back(*distance);
  }
  return distances;
}

}  // namespace

Points BodyEmitter::Run::pointsAt(const Point& point) const {
  return mapTo(sequence(0, count), [&](int64_t step) { return point.at(index, first + step); });
}

void BodyEmitter::withRun(const Run& run, const loop::Builder::Body& body) {
  runs_.push_back(run);
  body();
  runs_.pop_back();
}

Range BodyEmitter::neighboursOf(const ScalarNode& load, const Point& point) const {
  constexpr int64_t kFarthest = 7;
  Range around = {0, 0};
  for (const ScalarNode& other : body().nodes) {
    if (other.kind != ScalarNode::Kind::Load || other.buffer != load.buffer) continue;
    const std::optional<int64_t> distance = (other.expr - load.expr).constant();
    if (!distance || std::abs(*distance) > kFarthest) continue;
    around = {std::min(around.min, *distance), std::max(around.max, *distance)};
  }
  for (const Run& run : runs_) {
    if (strideAlong(body(), load.expr, run.index) != 1) continue;
    const int64_t position = *(point.indices.at(run.index) - run.first).constant();
    around = {around.min - position, around.max + run.count - 1 - position};
  }
  return around;
}

Ref BodyEmitter::loadApart(int node, const Point& point) {
  const ScalarNode& load = nodeAt(node);
  // A scan or a scatter changes the neighbours between its loads.
  if (load.buffer == resultBuffer_) return scalarize(node, point);
  const Range around = neighboursOf(load, point);
  const int chunk = lanesInChunk(load.dtype);
  const bool hasChunks = around.max - around.min >= chunk - 1 && point.lanes % chunk == 0;
  // A transposition takes as many shuffles as picking from three vectors.
  std::optional<Ref> value = loadAndPick(load, point, around, hasChunks ? 3 : kMostPickedVectors);
  if (!value && hasChunks) value = loadAndTranspose(load, point, around);
  if (!value) value = loadAndPick(load, point, {0, 0}, kMostPickedVectors);
  if (!value) value = gather(load, point);
  return value ? builder_.cast(*value, load.dtype) : scalarize(node, point);
}

std::optional<Ref> BodyEmitter::loadAndPick(const ScalarNode& load, const Point& point,
                                            Range around, int mostVectors) {
  const int lanes = point.lanes;
  if (point.count != lanes || point.varies(body().indicesBehindData(load.expr))) {
    return std::nullopt;
  }
  const DimExpr offset = resolve(load.expr, point);
  const std::optional<Ints> distances = distancesOfLanes(offset, point);
  if (!distances) return std::nullopt;
  const int64_t lowest = std::ranges::min(*distances) + around.min;
  const int64_t length = std::ranges::max(*distances) + around.max + 1 - lowest;
  if (length > int64_t{mostVectors} * lanes) return std::nullopt;

  // The last vector moves back until it fits.
  const auto startOf = [&](int64_t vector) {
    return std::max<int64_t>(std::min(vector * lanes, length - lanes), 0);
  };
  const DimExpr first = substitute(offset, {{point.lane, 0}}) + lowest;
  const loop::Refs vectors = mapTo(sequence(0, (length + lanes - 1) / lanes), [&](int64_t vector) {
    return builder_.load(addressIn(load.buffer, load.dtype, first + startOf(vector)),
                         movedAs(load.dtype), lanes, std::min<int64_t>(length, lanes));
  });
  return pickLanes(builder_, vectors, mapTo(*distances, [&](int64_t distance) {
                     const int64_t place = distance - lowest, vector = place / lanes;
                     return static_cast<int>(vector * lanes + place - startOf(vector));
                   }));
}

// Each lane loads the chunk that holds its element. The builder shares the chunks, and their
// transposition, with the neighbours.
Ref BodyEmitter::loadAndTranspose(const ScalarNode& load, const Point& point, Range around) {
  const int chunk = lanesInChunk(load.dtype);
  const int64_t start = std::min(-(-around.min % chunk), around.max + 1 - chunk);
  const loop::Refs rows = mapTo(sequence(0, chunk), [&](int64_t row) {
    loop::Refs chunks;
    for (auto lane = static_cast<int>(row); lane < point.lanes; lane += chunk) {
      const DimExpr offset = resolve(load.expr, point.singleLane(lane)) + start;
      chunks.push_back(builder_.load(addressIn(load.buffer, load.dtype, offset),
                                     movedAs(load.dtype), chunk, chunk));
    }
    return builder_.concat(chunks);
  });
  return zipChunks(builder_, rows)[-start];
}

// The indices are computed as vectors where they have 32 bits. Only the loads go lane by lane.
std::optional<Ref> BodyEmitter::gather(const ScalarNode& load, const Point& point) {
  DimExpr rest = load.expr, picked = 0;
  std::vector<std::pair<int, DimExpr>> terms;  // a node, and its stride
  for (const DimExpr symbol : load.expr.symbols()) {
    const auto found = body().indirect.find(symbol);
    if (found == body().indirect.end() || !point.varies(nodeAt(found->second).indices)) continue;
    const std::optional<LinearForm> linear = linearIn(rest, symbol);
    if (!linear || usesIndices(linear->coefficient) ||
        nodeAt(found->second).dtype != DType::Int32) {
      return std::nullopt;
    }
    terms.emplace_back(found->second, linear->coefficient);
    picked = picked + symbol * linear->coefficient;
    rest = linear->rest;
  }
  if (terms.empty()) return std::nullopt;

  std::vector<std::pair<Ref, DimExpr>> vectors = mapTo(terms, [&](const auto& term) {
    return std::pair(builder_.splat(evaluate(term.first, point), point.lanes), term.second);
  });
  if (terms.size() > 1 && picked.range().min >= 0 && picked.range().max <= INT32_MAX) {
    Ref sum = builder_.integer(DType::Int32, 0);
    for (const auto& [index, stride] : vectors) {
      sum = builder_.apply(ScalarOp::MulAdd,
                           {index, builder_.cast(builder_.index(stride), DType::Int32), sum});
    }
    vectors = {{sum, 1}};
  }
  return builder_.pack(mapTo(sequence(0, point.lanes), [&](int64_t number) {
    const auto lane = static_cast<int>(number);
    DimExpr offset = resolve(rest, point.singleLane(lane));
    for (const auto& [index, stride] : vectors) {
      offset = offset + symbolFor(builder_.extract(index, lane), {}) * stride;
    }
    return builder_.load(addressIn(load.buffer, load.dtype, offset), movedAs(load.dtype));
  }));
}

void BodyEmitter::storeRun(const Point& point, const Run& run) {
  const DimExpr destination = body().destination;
  const DType dtype = movedAs(nodeAt(body().result).dtype);
  const Points points = run.pointsAt(point);
  loop::Refs columns;
  withRun(run, [&] { columns = evaluateAll(body().result, points); });
  for (Ref& column : columns) column = builder_.splat(builder_.cast(column, dtype), point.lanes);
  const int lanes = point.lanes, chunk = lanesInChunk(dtype);
  const LaneAccess access = accessAt(destination, points[0]);
  const bool hasRows = strideAlong(body(), destination, run.index) == 1;
  const bool isDense = hasRows && access.stride == run.count && point.count == lanes;

  if (isDense && run.count <= kMostPickedVectors && run.count != chunk) {
    for (int64_t first = 0; first < run.count * lanes; first += lanes) {
      const auto picks = mapTo(sequence(first, first + lanes), [&](int64_t place) {
        return static_cast<int>(place % run.count * lanes + place / run.count);
      });
      builder_.store(pickLanes(builder_, columns, picks),
                     addressIn(resultBuffer_, dtype, access.first + first), lanes);
    }
  } else if (hasRows && lanes % chunk == 0 && run.count > 1) {
    const int width = std::min(chunk, static_cast<int>(std::bit_floor<uint64_t>(run.count)));
    for (int64_t done = 0; done < run.count; done += width) {
      const int64_t first = std::min(done, run.count - width);
      storeTransposed(std::span(columns).subspan(first, width), points[first]);
    }
  } else {
    for (int64_t column = 0; column < run.count; ++column) {
      storeResult(columns[column], points[column]);
    }
  }
}

// The idle lanes share the address of the last lane in use, so they are stored before it.
void BodyEmitter::storeTransposed(std::span<const Ref> columns, const Point& point) {
  const DType dtype = builder_.typeOf(columns[0]).dtype;
  const int chunk = lanesInChunk(dtype), width = static_cast<int>(columns.size());
  const loop::Refs zipped = zipChunks(builder_, columns);
  for (auto lane = static_cast<int>(point.count.range().max); lane-- > 0;) {
    const int place = lane % chunk * width;
    const Ref row =
        builder_.extract(zipped[place / chunk], lane / chunk * chunk + place % chunk, width);
    const DimExpr offset = resolve(body().destination, point.singleLane(lane));
    builder_.store(row, addressIn(resultBuffer_, dtype, offset), width);
  }
}

}  // namespace pirc::cpu
