#include "codegen/cpu/contraction/epilogue.h"

#include "support/text.h"

namespace pirc::cpu {
namespace {

// The largest power of two within both limits, or 1.
int64_t joinable(int64_t fitting, int64_t left) {
  const auto most = static_cast<uint64_t>(std::max<int64_t>(std::min(fitting, left), 1));
  return static_cast<int64_t>(std::bit_floor(most));
}

}  // namespace

Epilogue::Epilogue(Scheduling& scheduling, const Contraction& contraction)
    : builder_(scheduling.builder),
      contraction_(contraction),
      body_(scheduling.body),
      emitter_(builder_, scheduling.body, scheduling.unit, scheduling.resultBuffer()) {
  const auto bytes = static_cast<int>(sizeOf(scheduling.views.back().dtype));
  if (bytes <= 2) joinedLanes_ = scheduling.unit.bytes / bytes;
}

loop::Refs Epilogue::startingSums(const Tile& tile, std::optional<int> bias) {
  return mapTo(tile.results(contraction_), [&](const Point& point) {
    const loop::Ref sum =
        bias ? emitter_.evaluate(*bias, point) : builder_.zero({contraction_.types.accumulator});
    return builder_.splat(sum, point.lanes);
  });
}

void Epilogue::hoist(const Points& pixels) {
  for (int id = 0; id < std::ssize(body_.nodes); ++id) {
    const ScalarNode& node = body_.nodes[id];
    if (node.kind != ScalarNode::Kind::Load ||
        contains(node.indices, contraction_.channelAxis.index)) {
      continue;
    }
    for (const Point& pixel : pixels) emitter_.evaluate(id, pixel);
  }
}

void Epilogue::store(const Tile& tile, const loop::Refs& sums) {
  if (joinedLanes_ > 1) return storeJoined(tile, sums);
  emitter_.storeAll(tile.results(contraction_), sums);
}

// The vectors of one pixel are joined first, and then those of neighbouring pixels.
void Epilogue::storeJoined(const Tile& tile, std::span<const loop::Ref> sums) {
  const std::vector<Strip>& strips = tile.channels;
  const int64_t whole = std::ranges::count(strips, DimExpr(strips[0].lanes), &Strip::count);
  for (int64_t first = 0, vectors = 0; first < std::ssize(strips); first += vectors) {
    const Strip& strip = strips[first];
    vectors = joinable(joinedLanes_ / strip.lanes, whole - first);
    const int lanes = strip.lanes * static_cast<int>(vectors);
    Tile part = tile;
    part.channels = {{strip.first, lanes, strip.count * vectors}};
    const Points points = part.results(contraction_);
    const loop::Refs totals = mapTo(sequence(0, std::ssize(points)), [&](int64_t pixel) {
      return builder_.concat(sums.subspan(pixel * strips.size() + first, vectors));
    });
    for (int64_t pixel = 0, count = 0; pixel < std::ssize(points); pixel += count) {
      count = joinable(joinedLanes_ / lanes, std::ssize(points) - pixel);
      emitter_.storeTogether(std::span(points).subspan(pixel, count),
                             std::span(totals).subspan(pixel, count));
    }
  }
}

}  // namespace pirc::cpu
