#include "analysis/pointwise.h"
#include "analysis/typical_sizes.h"
#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "passes/generic/linear_layers.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace prim;

bool isSameInAllChannels(const Type& type, int64_t rank) {
  const int64_t axis = 1 - (rank - type.rank());
  return axis < 0 || type.shape[axis] == 1;
}

// The operands in which the op is linear, if it treats all channels alike and each by itself.
Values mixedOperands(const Operation& op) {
  const int64_t rank = op.result()->type.rank();
  if (op.is(kGather)) {
    const auto isUniform = [&](Value* indices) { return isSameInAllChannels(indices->type, rank); };
    const bool movesPixels = std::ranges::min(indexedAxes(op)) > 1 &&
                             std::ranges::all_of(std::span(op.operands()).subspan(1), isUniform);
    return movesPixels ? Values{op.operand(0)} : Values();
  }
  if (scalarOpOf(&op) == ScalarOp::Add) return op.operands();
  for (size_t side = 0; side < 2 && scalarOpOf(&op) == ScalarOp::Mul; ++side) {
    const Operation* weight = definedBy(op.operand(side), kBroadcast);
    if (weight != nullptr && isSameInAllChannels(weight->operand(0)->type, rank)) {
      return {op.operand(1 - side)};
    }
  }
  return {};
}

// An image whose pixels are weighted sums of those of another, as interpolation makes them.
class Resampled {
 public:
  explicit Resampled(Value* image) : image_(image) { trace(image, 0); }

  Value* source() const { return sources_.at(image_); }

  // The same resampling of a tensor that has other channels than the source.
  Tensor of(Tensor other) const {
    ValueMap done = {{source(), other.value()}};
    return rebuild(other.builder(), image_, done);
  }

 private:
  Value* trace(Value* value, int depth) {
    // Enough for a bicubic one, which is six ops deep for each axis.
    constexpr int kDeepest = 12;
    if (const auto known = sources_.find(value); known != sources_.end()) return known->second;
    const Operation* op = value->definingOp();
    const bool goesOn = op != nullptr && op->results().size() == 1 && depth < kDeepest;
    const Values sources = mapTo(goesOn ? mixedOperands(*op) : Values(),
                                 [&](Value* operand) { return trace(operand, depth + 1); });
    return sources_[value] = !sources.empty() && sources[0] == sources.back() ? sources[0] : value;
  }

  static Tensor rebuild(Builder& builder, Value* value, ValueMap& done) {
    if (const auto known = done.find(value); known != done.end()) return builder(known->second);
    const Operation& op = *value->definingOp();
    const Values mixed = mixedOperands(op);
    const Tensors operands = mapTo(op.operands(), [&](Value* operand) {
      if (contains(mixed, operand)) return rebuild(builder, operand, done);
      return builder(op.is(kGather) ? operand : operand->definingOp()->operand(0));
    });
    const Tensor result = op.is(kGather) ? builder.create(kGather, operands, op.attributes)
                                         : apply(*scalarOpOf(&op), {operands[0], operands[1]});
    done[value] = result.value();
    return result;
  }

  Value* image_;
  ValueMap sources_;
};

bool isEnlarged(Value* image, const SymbolValues& sizes) {
  // With fewer, the products that it saves take no longer than one more kernel does.
  constexpr int64_t kFewestChannels = 32;
  return image->type.shape[1].constant() >= kFewestChannels &&
         2 * typicalCount(Resampled(image).source()->type, sizes) <=
             typicalCount(image->type, sizes);
}

// A concat stays whole if anything else needs it.
Values partsOf(Value* image) {
  const Operation* joined = definedBy(image, kConcat);
  const auto isFixed = [](Value* part) { return part->type.shape[1].constant().has_value(); };
  const auto mixesChannels = [](const Operation* user) { return isPointwiseConv(*user); };
  const bool splits = joined != nullptr && axisOf(*joined) == 1 &&
                      std::ranges::all_of(joined->operands(), isFixed) &&
                      std::ranges::all_of(image->users(), mixesChannels);
  return splits ? joined->operands() : Values{image};
}

Value* convolveFirst(Program& program, const SymbolValues& sizes, Operation& conv) {
  if (!isPointwiseConv(conv)) return nullptr;
  const Values parts = partsOf(conv.operand(0));
  const auto enlarged = [&](Value* part) { return isEnlarged(part, sizes); };
  if (std::ranges::none_of(parts, enlarged)) return nullptr;

  Builder builder(program, conv);
  const auto convolved = [&](Tensor x, Tensor filter) {
    ConvGeometry geometry = ConvGeometry::of(conv);
    geometry.sizes.assign(x.shape().begin() + 2, x.shape().end());
    return prim::conv({x, filter}, geometry);
  };
  Tensors small, otherParts, otherFilters;
  std::vector<Resampled> resamplings;
  DimExpr first = 0;
  for (Value* part : parts) {
    const Tensor filter = slice(builder(conv.operand(1)), 1, first, part->type.shape[1]);
    first = first + filter.dim(1);
    if (enlarged(part)) {
      small.push_back(convolved(builder(resamplings.emplace_back(part).source()), filter));
    } else {
      otherParts.push_back(builder(part));
      otherFilters.push_back(filter);
    }
  }
  std::optional<Tensor> sum;
  if (!otherParts.empty()) {
    const Tensor others = concat(otherParts, 1);
    sum = convolved(others, concat(otherFilters, 1));
  }
  for (size_t i = 0; i < small.size(); ++i) {
    const Tensor large = resamplings[i].of(small[i]);
    sum = sum ? large + *sum : large;
  }
  return sum->value();
}

}  // namespace

void resizeLate(Program& program) {
  rewriteLinearLayers(program,
                      std::bind_front(convolveFirst, std::ref(program), typicalSizes(program)));
}

}  // namespace pirc
