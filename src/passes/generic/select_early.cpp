#include <map>
#include <ranges>

#include "analysis/typical_sizes.h"
#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "ops/prim/attention.h"
#include "passes/generic/axes.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace prim;

// A value, of which only a part along these axes is wanted.
struct Part {
  Value* value;
  Ints axes;

  auto operator<=>(const Part&) const = default;
};

bool isAnyMatmul(const Operation& op) { return isContraction(op) && !isConvolution(op); }

bool treatsQueriesAlike(const Operation& op) {
  const auto isShared = [](const Value* mask) {
    return mask == nullptr || mask->type.rank() < 2 || mask->type.shape.end()[-2] == 1;
  };
  const Attention attention(op);
  return !attention.causal &&
         std::ranges::all_of(attention.masks, [&](const Attention::Mask& mask) {
           return isShared(mask.condition) && isShared(mask.values);
         });
}

// Those along which a slice or a gather picks, or picks differently from place to place.
Ints selectedAxes(const Operation& op) {
  if (op.is(kSlice)) return {SliceSpec::of(op).axis};
  Ints axes = sequence(0, op.result()->type.rank());
  std::erase_if(axes, [&](int64_t axis) {
    const auto isUniform = [&](const Value* indices) { return indices->type.shape[axis] == 1; };
    return !contains(indexedAxes(op), axis) &&
           std::ranges::all_of(std::span(op.operands()).subspan(1), isUniform);
  });
  return axes;
}

// A slice or a gather, and the ops before it of whose results nothing else is used.
class Selection {
 public:
  explicit Selection(Operation& root) : root_(root), whole_{root.operand(0), selectedAxes(root)} {
    std::map<Part, size_t> uses;
    for (std::vector<Part> waiting = {whole_}; !waiting.empty();) {
      const Part part = waiting.back();
      waiting.pop_back();
      const Operation* op = part.value->definingOp();
      if (++uses[part] < part.value->users().size() || op == nullptr ||
          &op->block() != &root.block()) {
        continue;
      }
      const std::vector<Part> operands = operandsFor(*op, part.axes);
      if (!operands.empty()) narrowed_.push_back(part);
      waiting.insert(waiting.end(), operands.begin(), operands.end());
    }
  }

  // Fusion by itself skips what other ops would compute in vain.
  bool savesProducts() const {
    return std::ranges::any_of(
        narrowed_, [](const Part& part) { return isAnyMatmul(*part.value->definingOp()); });
  }

  Tensor build(Builder& builder) {
    for (const Part& part : std::views::reverse(narrowed_)) {
      const Tensor result = narrowedOp(builder, *part.value->definingOp(), part.axes);
      built_.emplace(part, result.value());
    }
    return builder(built_.at(whole_));
  }

 private:
  // The parts of its first operands from which the op gives that part. None if it needs more.
  std::vector<Part> operandsFor(const Operation& op, const Ints& axes) const {
    const auto isSelected = [&](int64_t axis) { return contains(axes, axis); };
    const auto all = [&] { return mapTo(op.operands(), [&](Value* v) { return Part{v, axes}; }); };
    const Dims& shape = op.result()->type.shape;
    const int64_t rank = std::ssize(shape);
    // Every index must be checked.
    if (const auto scalarOp = scalarOpOf(&op); scalarOp && scalarOp != ScalarOp::Checked) {
      return all();
    }
    if (op.is(kReduce) && std::ranges::none_of(reducedAxes(op), isSelected)) return all();
    if (isAnyMatmul(op) && !isSelected(rank - 1) &&
        (axes == Ints{rank - 2} || (op.is(kMatmul) && op.operand(1)->type.rank() == 2))) {
      return {{op.operand(0), axes}};
    }
    if (op.is(kAttention) && axes == Ints{2} && treatsQueriesAlike(op)) {
      return {{op.operand(0), axes}};
    }
    if (op.is(kBroadcast) && op.operand(0)->type.rank() == rank &&
        std::ranges::all_of(
            axes, [&](int64_t axis) { return op.operand(0)->type.shape[axis] == shape[axis]; })) {
      return all();
    }
    if (const auto before = root_.is(kSlice) ? axisBefore(op, axes[0]) : std::nullopt) {
      return {{op.operand(0), {*before}}};
    }
    return {};
  }

  Tensor narrowedOp(Builder& builder, const Operation& op, const Ints& axes) {
    Tensors operands = mapTo(op.operands(), std::ref(builder));
    for (size_t i = 0; const Part& part : operandsFor(op, axes)) {
      if (!built_.contains(part)) built_.emplace(part, selected(builder, part).value());
      operands[i++] = builder(built_.at(part));
    }
    if (op.is(kBroadcast)) return broadcastTo(operands[0], shapeOf({op.result(), axes}));
    if (op.find<IndexMap>() != nullptr) return reapplied(op, axes[0], operands[0]);
    const Tensor result = builder.create(op.name(), operands, op.attributes);
    result.value()->definingOp()->location = op.location;
    return result;
  }

  Dims shapeOf(const Part& part) const {
    Dims shape = part.value->type.shape;
    for (size_t i = 0; i < part.axes.size(); ++i) {
      shape[part.axes[i]] = root_.result()->type.shape[whole_.axes[i]];
    }
    return shape;
  }

  Tensor selected(Builder& builder, const Part& part) const {
    // Later passes look for a bias or a scale behind just a broadcast.
    if (const Operation* spread = definedBy(part.value, kBroadcast)) {
      const Tensor source = builder(spread->operand(0));
      const int64_t added = part.value->type.rank() - source.rank();
      const auto repeats = [&](int64_t a) { return a < added || source.dim(a - added) == 1; };
      if (std::ranges::all_of(part.axes, repeats)) return broadcastTo(source, shapeOf(part));
    }
    if (root_.is(kSlice)) {
      const SliceSpec spec = SliceSpec::of(root_);
      return slice(builder(part.value), part.axes[0], spec.start, spec.size, spec.step);
    }
    Tensors operands = mapTo(root_.operands(), std::ref(builder));
    operands[0] = builder(part.value);
    return builder.create(kGather, operands, root_.attributes);
  }

  const Operation& root_;
  Part whole_;
  std::vector<Part> narrowed_;  // each after its users
  std::map<Part, Value*> built_;
};

Value* selectFirst(Program& program, const SymbolValues& sizes, Operation& op) {
  if (!op.is(kSlice) && !op.is(kGather)) return nullptr;
  Selection selection(op);
  if (!selection.savesProducts() ||
      2 * typicalCount(op.result()->type, sizes) > typicalCount(op.operand(0)->type, sizes)) {
    return nullptr;
  }
  Builder builder(program, op);
  return selection.build(builder).value();
}

}  // namespace

void selectEarly(Program& program) {
  rewriteEverywhere(program,
                    {std::bind_front(selectFirst, std::ref(program), typicalSizes(program))});
}

}  // namespace pirc
