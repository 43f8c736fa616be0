#include "codegen/cpu/groups/group_weights.h"

#include "support/arithmetic.h"

namespace pirc::cpu {

using loop::Address;
using loop::Ref;

namespace {

constexpr int64_t kGroupPanel = PackedLayout::kCpuPanel;

}  // namespace

GroupWeights::GroupWeights(Scheduling& scheduling, const Contraction& contraction,
                           const prim::GroupFormat& format, const TileShape& tile, DimExpr block)
    : builder_(scheduling.builder),
      contraction_(contraction),
      format_(format),
      scaleType_(scheduling.views[contraction.scaleBuffer.value()].dtype),
      lanes_(tile.lanes) {
  const int64_t inBlock = tile.channels() / kGroupPanel;
  const DimExpr all = contraction.layout.panelsFor(contraction.channels);
  for (int64_t i = 0; i < inBlock; ++i) {
    const DimExpr panel = block * inBlock + i;
    panels_.push_back(i == 0 || mod(all, inBlock) == 0 ? panel
                                                       : builder_.name(min(panel, all - 1)));
  }
}

Ref GroupWeights::codes(DimExpr group, DimExpr word, int vector) const {
  const DimExpr within = word * kGroupPanel + int64_t{vector} * lanes_ % kGroupPanel;
  return builder_.load(codesAt(placeOf(group, vector), within), DType::Int32, lanes_, lanes_);
}

Ref GroupWeights::scales(DimExpr group, int vector) const {
  const Address first = scalesAt(placeOf(group, vector), int64_t{vector} * lanes_ % kGroupPanel);
  return builder_.cast(builder_.load(first, scaleType_, lanes_, lanes_), DType::Float32);
}

Ref GroupWeights::dequantized(DimExpr step, int vector) const {
  constexpr int64_t kWord = prim::GroupFormat::kWordBytes;
  const DimExpr group = builder_.name(floorDiv(step, format_.size));
  const DimExpr element = builder_.name(mod(step, format_.size));
  const DimExpr word = builder_.name(floorDiv(mod(element, format_.groupBytes()), kWord));
  const DimExpr shift = mod(element, kWord) * 8 + floorDiv(element, format_.groupBytes()) * 4;
  const Ref shifted = builder_.apply(
      ScalarOp::ShiftRight,
      {codes(group, word, vector), builder_.cast(builder_.index(shift), DType::Int32)});
  Ref levels = builder_.cast(shifted, DType::Int8);
  if (format_.bits() == 4) {
    const Ref nibbles = builder_.apply(ScalarOp::And, {levels, builder_.integer(DType::Int8, 15)});
    levels = builder_.lookup(nibbles, {format_.levels.begin(), format_.levels.end()}, DType::Int8);
  }
  return builder_.apply(ScalarOp::Mul,
                        {builder_.cast(levels, DType::Float32), scales(group, vector)});
}

DimExpr GroupWeights::groupAhead(DimExpr group, DimExpr blocksOn) const {
  // For eight streams, half or twice this is a few percent slower.
  constexpr int64_t kBytesAhead = 1024;
  const int64_t groups = format_.groups();
  const DimExpr ahead =
      group + std::min(piecesOf(kBytesAhead, format_.groupBytes() * kGroupPanel), groups);
  const DimExpr wraps = builder_.name(builder_.index(min(max(ahead + 1 - groups, 0), 1)));
  return builder_.name(
      builder_.index(ahead + wraps * (blocksOn * std::ssize(panels_) - 1) * groups));
}

void GroupWeights::prefetch(DimExpr group, int64_t word) const {
  // Bytes come faster than the first level can have lines on their way. Nibbles take twice the
  // work for each line, and then gain from its shorter latency.
  const loop::Cache level = format_.bits() == 8 ? loop::Cache::Second : loop::Cache::First;
  for (const DimExpr panel : panels_) {
    const DimExpr place = panel * format_.groups() + group;
    builder_.prefetch(codesAt(place, word * kGroupPanel), level);
    if (word == 0) builder_.prefetch(scalesAt(place, 0), level);
  }
}

DimExpr GroupWeights::placeOf(DimExpr group, int vector) const {
  return panels_[int64_t{vector} * lanes_ / kGroupPanel] * format_.groups() + group;
}

Address GroupWeights::codesAt(DimExpr place, DimExpr within) const {
  const int64_t words = format_.groupBytes() / prim::GroupFormat::kWordBytes * kGroupPanel;
  return builder_.address(builder_.buffer(contraction_.weightBuffer), DType::Int32,
                          place * words + within);
}

Address GroupWeights::scalesAt(DimExpr place, DimExpr within) const {
  return builder_.address(builder_.buffer(contraction_.scaleBuffer.value()), scaleType_,
                          place * kGroupPanel + within);
}

}  // namespace pirc::cpu
