#include <ranges>
#include <unordered_set>

#include "analysis/pointwise.h"
#include "ops/builtin.h"
#include "ops/contractions.h"
#include "ops/kernel.h"
#include "ops/layout.h"
#include "ops/prim.h"
#include "ops/prim/rounded_factors.h"
#include "passes/cpu/passes.h"
#include "passes/generic/kernel_groups.h"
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

// A kernel or concat, and those before it that it takes its input from, pixel for pixel.
class Chain {
 public:
  // Only the `movable` can be put off until `last`.
  Chain(Operation& last, const std::unordered_set<const Operation*>& movable, const Caches& caches)
      : movable_(movable), caches_(caches) {
    add(last);
  }

  const std::vector<Operation*>& members() const { return members_; }

 private:
  // A band of 48 such pixels still fits a kernel's scratch memory. Contractions of narrow types
  // need the larger part of that for themselves.
  bool fitsScratch() const {
    constexpr int64_t kMostPixelBytes = 8192;
    return pixelBytes_ <= (hasNarrowTypes_ ? kMostPixelBytes / 2 : kMostPixelBytes);
  }

  bool add(Operation& op) {
    hasNarrowTypes_ = hasNarrowTypes_ || findInKernel(op, isOfNarrowTypes) != nullptr;
    const Operation* conv = findInKernel(op, isPackedPointwise);
    if (conv != nullptr) {
      const int64_t bytes = *conv->operand(1)->type.count().constant() *
                            static_cast<int64_t>(sizeOf(prim::typesOf(*conv).right));
      if (weightBytes_ + bytes > caches_.residentWeightBytes()) return false;
      weightBytes_ += bytes;
      const Value* input = conv->operand(0);
      if (input->users().size() == 1) tryToAdd(*op.operand(operandPosition(op, input).value()));
    } else if (op.is(prim::kConcat)) {
      if (prim::axisOf(op) != 1 ||
          !std::ranges::all_of(op.operands(), [&](Value* part) { return tryToAdd(*part); })) {
        return false;
      }
    }
    members_.push_back(&op);
    return true;
  }

  // Adds all of what gives the value, or nothing.
  bool tryToAdd(const Value& value) {
    Operation* op = value.definingOp();
    if (!movable_.contains(op) || value.users().size() != 1 || !isImage(value.type) ||
        !canBeStage(*op)) {
      return false;
    }
    const auto before = std::tuple(members_, pixelBytes_, weightBytes_, hasNarrowTypes_);
    pixelBytes_ += chainedPixelStride(value.type) * static_cast<int64_t>(sizeOf(value.type.dtype));
    if (fitsScratch() && add(*op) && fitsScratch()) return true;
    std::tie(members_, pixelBytes_, weightBytes_, hasNarrowTypes_) = before;
    return false;
  }

  static bool canBeStage(const Operation& op) {
    const Operation* conv = findInKernel(op, [](const Operation& inner) {
      return inner.is(prim::kDepthwiseConv) || isPackedPointwise(inner);
    });
    return conv != nullptr ? staysAligned(*conv) : op.is(prim::kConcat) || isMapKernel(op);
  }

  const std::unordered_set<const Operation*>& movable_;
  Caches caches_;
  std::vector<Operation*> members_;  // in an order that can be executed
  int64_t pixelBytes_ = 0;
  int64_t weightBytes_ = 0;
  bool hasNarrowTypes_ = false;
};

// A chain's tasks are runs of pixels alone, so it needs many. A small image stays in cache anyway.
bool canEndChain(const Operation& op) {
  constexpr int64_t kFewestPixels = 1024;
  const Operation* conv = findInKernel(op, isPackedPointwise);
  if (conv == nullptr && !op.is(prim::kConcat)) return false;
  const Type& type = (conv != nullptr ? *conv : op).result()->type;
  return isImage(type) && (type.shape[2] * type.shape[3]).range().max >= kFewestPixels;
}

// From the end, so that each chain is as long as it can be.
void chainWithin(Program& program, std::span<Operation* const> ops, const Caches& caches) {
  std::unordered_set<const Operation*> movable(ops.begin(), ops.end());
  for (Operation* op : std::views::reverse(ops)) {
    if (!movable.contains(op) || !canEndChain(*op)) continue;
    const Chain chain(*op, movable, caches);
    if (!contains(chain.members(), op) || chain.members().size() == 1) continue;
    for (const Operation* member : chain.members()) movable.erase(member);
    mergeKernels(program, chain.members());
  }
}

}  // namespace

void chainKernels(Program& program, const Target& target) {
  forEachMovableRun(program, [&](std::span<Operation* const> ops) {
    chainWithin(program, ops, target.caches());
  });
}

}  // namespace pirc
