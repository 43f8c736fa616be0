#include <ranges>
#include <unordered_set>

#include "analysis/pointwise.h"
#include "analysis/row_ring.h"
#include "analysis/typical_sizes.h"
#include "ops/builtin.h"
#include "ops/contractions.h"
#include "ops/kernel.h"
#include "ops/layout.h"
#include "ops/prim.h"
#include "ops/prim/rounded_factors.h"
#include "passes/cpu/passes.h"
#include "passes/generic/kernel_groups.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace pirc {
namespace {

bool isPackedPointwise(const Operation& op) {
  return op.is(prim::kPackedConv) && isPointwiseConv(op);
}

bool isOfNarrowTypes(const Operation& op) {
  return prim::isContraction(op) && (prim::typesOf(op).areNarrow() || prim::roundsLeft(op));
}

// Whether all that its kernel computes from the op leaves the elements in their places.
bool staysAligned(const Operation& op) {
  std::unordered_set<const Value*> derived = {op.result()};
  for (const Operation& later : op.block()) {
    if (later.is(kYieldOp) ||
        std::ranges::none_of(later.operands(), [&](Value* v) { return derived.contains(v); })) {
      continue;
    }
    if (later.find<Elementwise>() == nullptr) return false;
    derived.insert(later.result());
  }
  return true;
}

bool isImage(const Type& type) {
  return type.rank() == 4 && type.shape[1].constant() > 0 && isStoredAs(type, channelsLast(4));
}

bool isDepthwise(const Operation& op) { return op.is(prim::kDepthwiseConv); }

// What the choice of chains depends on.
struct ChainSetting {
  Caches caches;
  SymbolValues sizes;

  int64_t typical(DimExpr size) const { return evaluate(size, sizes); }
  // Of an image. If it may vary, the large ones take most of the time.
  int64_t largeSide(DimExpr side) const { return std::min(2 * typical(side), side.range().max); }
};

// A kernel or concat, and those before it that it takes its input from, pixel for pixel. One
// depthwise convolution among them may take its input from a pointwise one, through a ring of rows.
class Chain {
 public:
  // Only the `movable` can be put off until `last`.
  Chain(Operation& last, const std::unordered_set<const Operation*>& movable,
        const ChainSetting& setting)
      : movable_(movable), setting_(setting) {
    add(last);
  }

  const std::vector<Operation*>& members() const { return state_.members; }

 private:
  struct State {
    std::vector<Operation*> members;  // in an order that can be executed
    int64_t pixelBytes = 0, weightBytes = 0;
    bool hasNarrowTypes = false;
    std::optional<RowRing> ring;
  };

  // Contractions of narrow types need the larger part of the scratch memory for themselves.
  bool fitsScratch() const {
    if (state_.ring) return !state_.hasNarrowTypes && widestStrip() > 0;
    return kShortestBand * state_.pixelBytes <=
           kChainScratchBytes / (state_.hasNarrowTypes ? 2 : 1);
  }

  int64_t widestStrip() const {
    return state_.ring->widestStrip(state_.pixelBytes, setting_.caches);
  }

  // What the op reads as its left factor, if nothing else in its kernel does.
  static const Value* soleInput(const Operation& kernel, const Operation& conv) {
    const Value* input = conv.operand(0);
    if (input->users().size() != 1) return nullptr;
    return kernel.operand(operandPosition(kernel, input).value());
  }

  bool add(Operation& op, bool followsInput = true) {
    state_.hasNarrowTypes = state_.hasNarrowTypes || findInKernel(op, isOfNarrowTypes) != nullptr;
    if (const Operation* conv = findInKernel(op, isPackedPointwise)) {
      const int64_t bytes = *conv->operand(1)->type.count().constant() *
                            static_cast<int64_t>(sizeOf(prim::typesOf(*conv).right));
      if (state_.weightBytes + bytes > setting_.caches.residentWeightBytes()) return false;
      state_.weightBytes += bytes;
      const Value* input = soleInput(op, *conv);
      if (input != nullptr && followsInput) tryToAdd(*input);
    } else if (const Operation* depthwise = findInKernel(op, isDepthwise)) {
      if (const Value* input = soleInput(op, *depthwise)) tryToAddRing(*input, *depthwise);
    } else if (op.is(prim::kConcat)) {
      if (prim::axisOf(op) != 1 ||
          !std::ranges::all_of(op.operands(), [&](Value* part) { return tryToAdd(*part); })) {
        return false;
      }
    }
    state_.members.push_back(&op);
    return true;
  }

  bool canBeIntermediate(const Value& value) const {
    const Operation* op = value.definingOp();
    return movable_.contains(op) && value.users().size() == 1 && isImage(value.type) &&
           canBeStage(*op);
  }

  // Adds all of what gives the value, or nothing.
  bool tryToAdd(const Value& value) {
    if (!canBeIntermediate(value)) return false;
    const State before = state_;
    state_.pixelBytes +=
        chainedPixelStride(value.type) * static_cast<int64_t>(sizeOf(value.type.dtype));
    if (fitsScratch() && add(*value.definingOp()) && fitsScratch()) return true;
    state_ = before;
    return false;
  }

  void tryToAddRing(const Value& value, const Operation& depthwise) {
    if (state_.ring || !canBeIntermediate(value)) return;
    const Operation* conv = findInKernel(*value.definingOp(), isPackedPointwise);
    if (conv == nullptr) return;
    const State before = state_;
    state_.ring.emplace(depthwise);
    // A narrow input is cheap to store, and the block before may then have a ring of its own.
    const DimExpr depth = prim::Packing::of(*conv).depth;
    const bool isInputWide = 2 * setting_.typical(depth) >= setting_.typical(value.type.shape[1]);
    if (fitsScratch() && add(*value.definingOp(), isInputWide) && fitsScratch() &&
        ringPays(depthwise, setting_.typical(depth))) {
      return;
    }
    state_ = before;
  }

  // The ring saves writing the depthwise convolution's input to a further cache and reading it
  // back. But the edges of its strips and of two threads' shares are computed twice.
  bool ringPays(const Operation& depthwise, int64_t depth) const {
    // What tiles lose at the end of a row.
    constexpr int64_t kIdlePixels = 3;
    const RowRing& ring = *state_.ring;
    const Type &input = depthwise.operand(0)->type, &output = depthwise.result()->type;
    const int64_t height = setting_.largeSide(output.shape[2]);
    const int64_t width = setting_.largeSide(output.shape[3]);
    const double bytes = static_cast<double>(setting_.typical(input.shape[0] * input.shape[1])) *
                         static_cast<double>(setting_.largeSide(input.shape[2])) *
                         static_cast<double>(setting_.largeSide(input.shape[3])) *
                         static_cast<double>(sizeOf(input.dtype));
    if (bytes <= static_cast<double>(setting_.caches.secondLevel) || height <= 0 || width <= 0) {
      return false;
    }
    const int64_t strips = piecesOf(width, widestStrip());
    const int64_t extraColumns =
        strips * kIdlePixels + (strips - 1) * std::max<int64_t>(ring.columns - ring.columnStep, 0);
    const int64_t extraRows = std::max<int64_t>(ring.rows - ring.rowStep, 0);
    const double repeated =
        static_cast<double>(extraColumns) / static_cast<double>(width * ring.columnStep) +
        static_cast<double>(extraRows) / static_cast<double>(height * ring.rowStep);
    // For an element, in multiply-adds. On Zen 3, prefetching hides most of the third-level cache's
    // cost, and the larger the image, the more of it comes from memory.
    constexpr double kBytesForMultiplyAdd = 1.5e6, kMostTrafficCost = 8;
    return repeated * static_cast<double>(depth) <
           std::min(bytes / kBytesForMultiplyAdd, kMostTrafficCost);
  }

  static bool canBeStage(const Operation& op) {
    const Operation* conv = findInKernel(
        op, [](const Operation& inner) { return isDepthwise(inner) || isPackedPointwise(inner); });
    return conv != nullptr ? staysAligned(*conv) : op.is(prim::kConcat) || isMapKernel(op);
  }

  const std::unordered_set<const Operation*>& movable_;
  const ChainSetting& setting_;
  State state_;
};

// A chain's tasks are runs of pixels alone, so it needs many. A small image stays in cache anyway.
bool canEndChain(const Operation& op) {
  constexpr int64_t kFewestPixels = 1024;
  const Operation* conv = findInKernel(op, isPackedPointwise);
  const Operation* depthwise = findInKernel(op, isDepthwise);
  if (conv == nullptr && depthwise == nullptr && !op.is(prim::kConcat)) return false;
  const Type& type = depthwise != nullptr ? depthwise->operand(0)->type
                                          : (conv != nullptr ? *conv : op).result()->type;
  return isImage(type) && (type.shape[2] * type.shape[3]).range().max >= kFewestPixels;
}

// From the end, so that each chain is as long as it can be.
void chainWithin(Program& program, std::span<Operation* const> ops, const ChainSetting& setting) {
  std::unordered_set<const Operation*> movable(ops.begin(), ops.end());
  for (Operation* op : std::views::reverse(ops)) {
    if (!movable.contains(op) || !canEndChain(*op)) continue;
    const Chain chain(*op, movable, setting);
    if (!contains(chain.members(), op) || chain.members().size() == 1) continue;
    for (const Operation* member : chain.members()) movable.erase(member);
    mergeKernels(program, chain.members());
  }
}

}  // namespace

void chainKernels(Program& program, const Target& target) {
  const ChainSetting setting = {target.caches(), typicalSizes(program)};
  forEachMovableRun(program,
                    [&](std::span<Operation* const> ops) { chainWithin(program, ops, setting); });
}

}  // namespace pirc
