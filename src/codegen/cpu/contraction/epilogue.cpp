#include "codegen/cpu/contraction/epilogue.h"

#include "support/text.h"

namespace pirc::cpu {

Epilogue::Epilogue(Scheduling& scheduling, const Contraction& contraction)
    : builder_(scheduling.builder),
      contraction_(contraction),
      emitter_(builder_, scheduling.body, scheduling.unit, scheduling.resultBuffer()) {
  constexpr int kNarrowestRegisterBytes = 16;
  const size_t bytes = sizeOf(scheduling.views.back().dtype);
  if (bytes == 1) joinedLanes_ = kNarrowestRegisterBytes;
  if (bytes == 2) joinedLanes_ = scheduling.unit.bytes / 2;
}

loop::Refs Epilogue::startingSums(const Tile& tile, std::optional<int> bias) {
  return mapTo(tile.results(contraction_), [&](const Point& point) {
    const loop::Ref sum =
        bias ? emitter_.evaluate(*bias, point) : builder_.zero({contraction_.types.accumulator});
    return builder_.splat(sum, point.lanes);
  });
}

void Epilogue::store(const Tile& tile, const loop::Refs& sums) {
  const std::vector<Strip>& strips = tile.channels;
  const int lanes = strips[0].lanes;
  const auto whole = std::ranges::count(strips, DimExpr(lanes), &Strip::count);
  Tile joined = tile;
  joined.channels.clear();
  for (int first = 0, count = 0; first < std::ssize(strips); first += count) {
    const auto fitting =
        std::max<int64_t>(std::min<int64_t>(joinedLanes_ / lanes, whole - first), 1);
    count = static_cast<int>(std::bit_floor(static_cast<uint64_t>(fitting)));
    const Strip& strip = strips[first];
    joined.channels.push_back({strip.first, strip.lanes * count, strip.count * count});
  }
  std::span<const loop::Ref> rest = sums;
  for (const Point& point : joined.results(contraction_)) {
    const size_t count = point.lanes / builder_.typeOf(rest[0]).lanes;
    emitter_.store(point, builder_.concat(rest.first(count)));
    rest = rest.subspan(count);
  }
}

}  // namespace pirc::cpu
