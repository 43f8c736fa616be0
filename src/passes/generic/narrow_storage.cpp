#include <cmath>
#include <ranges>

#include "analysis/narrow_values.h"
#include "analysis/weights.h"
#include "ops/blocks.h"
#include "ops/builtin.h"
#include "ops/cache.h"
#include "ops/call.h"
#include "ops/composite.h"
#include "ops/contractions.h"
#include "ops/kernel.h"
#include "ops/layout.h"
#include "ops/linear_call.h"
#include "ops/prim/attention.h"
#include "ops/prim/groups.h"
#include "ops/prim/recurrence.h"
#include "passes/generic/cpu_storage.h"
#include "passes/generic/narrow_kernel.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

// Up to so many rows, a product takes its time to read the right factor once.
constexpr int64_t kFewRows = 8;

bool isFloat32(const Value* value) {
  return value != nullptr && value->type.isTensor() && value->type.dtype == DType::Float32;
}

// A vector, or an image of one pixel. Narrowing it would gain nothing.
bool isSmall(const Value* value) {
  const Dims& shape = value->type.shape;
  const auto isOne = [](DimExpr size) { return size == 1; };
  return value->type.isTrackable() || std::ssize(shape) - std::ranges::count(shape, 1) < 2 ||
         (shape.size() > 2 && std::all_of(shape.begin() + 2, shape.end(), isOne));
}

// Whether the kernel reads its own result back, as a total.
bool accumulatesInMemory(const Operation& kernel) {
  const Operation* root = kernelBody(kernel).back().operand(0)->definingOp();
  return root->is(prim::kScan) ||
         (root->is(prim::kScatter) && prim::combinerOf(*root) != ScalarOp::Copy);
}

// Whether the tiles read the left factor so often that a kernel to narrow it first pays.
bool rereadsLeftFactor(const Operation& contraction) {
  constexpr int64_t kLeastDepth = 32;
  constexpr int64_t kLeastUses = 256;
  if (!prim::isPackedContraction(contraction)) return false;
  const Dims& right = contraction.operand(1)->type.shape;
  const Dims& result = contraction.result()->type.shape;
  DimExpr rows = product(std::span(result).first(result.size() - 1));
  DimExpr uses = result.back(), depth = contraction.operand(0)->type.shape.back();
  if (prim::isConvolution(contraction)) {
    const prim::Packing packing = prim::Packing::of(contraction);
    depth = packing.depth;
    rows = result[0] * product(std::span(result).subspan(2));
    uses = product(std::span(right).subspan(1, right.size() - 3)) * packing.layout.panelWidth;
  }
  return rows.range().max > kFewRows && depth.range().max >= kLeastDepth &&
         uses.range().max >= kLeastUses && !isSmall(contraction.operand(0));
}

// The kernel's argument from which a composite reads this operand.
const Value* argumentBehind(const Value* operand) {
  while (const Operation* map = operand->definingOp()) operand = map->operand(0);
  return operand;
}

// Whether the argument holds keys or values, which each block of queries reads again.
bool isRereadByAttention(const Operation& kernel, const Value* argument) {
  const Operation* composite = compositeIn(kernel);
  if (composite == nullptr || !composite->is(prim::kAttention)) return false;
  const prim::Attention op(*composite);
  return op.queries.range().max > kFewRows &&
         (argumentBehind(op.key) == argument || argumentBehind(op.value) == argument);
}

bool holdsRecurrentWeights(const Operation& kernel, const Value* argument) {
  const Operation* composite = compositeIn(kernel);
  return composite != nullptr && composite->is(prim::kRecurrence) &&
         argumentBehind(prim::Recurrence(*composite).weights) == argument;
}

// The values that share memory, through views, concats and updates in place, and so one type.
class SharedMemory {
 public:
  void join(const Value* a, const Value* b) {
    const Value* root = rootOf(a);
    if (const Value* other = rootOf(b); other != root) parents_[other] = root;
  }

  const Value* rootOf(const Value* value) {
    const Value* root = value;
    while (parents_.contains(root)) root = parents_.at(root);
    while (value != root) value = std::exchange(parents_.at(value), root);
    return root;
  }

 private:
  std::unordered_map<const Value*, const Value*> parents_;
};

class StorageNarrower {
 public:
  StorageNarrower(Program& program, const Target& target)
      : program_(program),
        target_(target),
        narrow_(factorTypeOf(target.precision)),
        values_(program.body(), target) {
    if (target.isCpu()) cpu_.emplace(program, target);
  }

  void run() {
    collect(program_.body());
    retypeBuffers();
    readCopies(program_.body());
    forEachBlock(program_, [&](Block& block) {
      for (Operation* op : block.snapshot()) {
        if (op->is(kKernelOp)) finishKernel(*op);
      }
    });
    eraseDeadOps(program_.body());
  }

 private:
  // ---- Which buffers are narrow

  void collect(Block& block) {
    std::ranges::copy_if(block.arguments(), std::back_inserter(stored_), isFloat32);
    for (Operation& op : block) {
      std::ranges::copy_if(op.results(), std::back_inserter(stored_), isFloat32);
      if (op.is(prim::kConcat) || isAlias(op)) {
        for (const Value* operand : op.operands()) memory_.join(op.result(), operand);
      } else if (const Value* updated = updatedOperand(op)) {
        memory_.join(op.result(), updated);
      } else if (const auto call = prim::LinearCall::of(op)) {
        // cuBLASLt takes one type for all three. A constant bias can be copied.
        const Value* bias = op.operand(call->Bias);
        if (definedBy(bias, prim::kConstant) == nullptr) memory_.join(op.result(), bias);
        if (call->hasAddend) memory_.join(op.result(), op.operand(call->Addend));
      } else if (op.is(kKernelOp) && kernelBody(op).begin()->is(kKernelOp)) {
        collectChain(op);
      }
      for (Block* inner : blocksOf(op)) collect(*inner);
    }
  }

  void collectChain(Operation& chain) {
    Block& body = chain.regions.front().front();
    collect(body);
    for (const Operation& op : body) chained_.insert(op.results().begin(), op.results().end());
    memory_.join(chain.result(), body.back().operand(0));
  }

  // Whether it can be written in either type.
  bool isComputedHere(const Value* value) const {
    const Operation* op = value->definingOp();
    if (op == nullptr) return false;
    if (const auto call = prim::LinearCall::of(*op)) return call->factors == narrow_;
    if (!op->is(kKernelOp)) return op->is(prim::kConcat) || isAlias(*op);
    const Operation* composite = compositeIn(*op);
    return composite != nullptr ? roundedOperands(*composite, target_) > 0
                                : !accumulatesInMemory(*op);
  }

  bool mayBeNarrow(const Value* value) const {
    return isComputedHere(value) && values_.isInRange(value) && !values_.isSensitive(value) &&
           !(cpu_ && CpuStorage::needsFloat32(value));
  }

  void retypeBuffers() {
    std::unordered_set<const Value*> wide, large, readUnrounded;
    for (const Value* value : stored_) {
      const Value* root = memory_.rootOf(value);
      if (!mayBeNarrow(value)) wide.insert(root);
      if (!isSmall(value) && (!cpu_ || (!chained_.contains(value) && cpu_->outgrowsCache(value)))) {
        large.insert(root);
      }
      if (!cpu_ || !cpu_->isRoundedByReaders(value)) readUnrounded.insert(root);
    }
    for (Value* value : stored_) {
      const Value* root = memory_.rootOf(value);
      const bool gains = large.contains(root) || !readUnrounded.contains(root);
      if (gains && !wide.contains(root)) setElementType(*value, narrow_);
    }
  }

  // ---- Narrow copies of what stays float32

  // Whether the kernel is better off with a narrow copy of the operand.
  bool wantsCopy(const Operation& kernel, size_t index) const {
    const Value* operand = kernel.operand(index);
    if (!isFloat32(operand) || operand == updatedOperand(kernel)) return false;
    if (isCacheStore(operand)) return false;
    if (cpu_) {
      return values_.isTable(operand) && !values_.isSensitive(operand) &&
             !CpuStorage::needsFloat32(operand);
    }
    const Value* argument = kernelBody(kernel).arguments()[index];
    if (isWeightMatrix(operand) && holdsRecurrentWeights(kernel, argument)) return true;
    const bool isConstant = definedBy(operand, prim::kConstant) != nullptr;
    const bool mayRound = !values_.isSensitive(operand);
    if (mayRound) {
      const bool hasCopy = !isConstant && copies_.contains(operand) && values_.isInRange(operand);
      if (hasCopy || values_.isTable(operand) || isRereadByAttention(kernel, argument)) return true;
    }
    if (!mayRound && !isOnlyRounded(argument)) return false;
    return std::ranges::any_of(argument->users(), [&](const Operation* user) {
      if (user->is(prim::kDepthwiseConv)) {
        const std::optional<int> input = operandPosition(kernel, user->operand(0));
        return isWeightMatrix(operand) && input && kernel.operand(*input)->type.dtype == narrow_;
      }
      return prim::isContraction(*user) && isRoundedBy(*user, argument) &&
             (isConstant || (argument == user->operand(0) && rereadsLeftFactor(*user)));
    });
  }

  bool isOnlyRounded(const Value* argument) const {
    return std::ranges::all_of(argument->users(),
                               [&](const Operation* user) { return isRoundedBy(*user, argument); });
  }

  bool isRoundedBy(const Operation& op, const Value* operand) const {
    return contains(std::span(op.operands()).first(roundedOperands(op, target_)), operand);
  }

  // In the order of the run, so that each copy is made before all that read it.
  void readCopies(Block& block) {
    const size_t depth = current_.size();
    current_.emplace_back();
    for (const Value* argument : block.arguments()) depths_[argument] = depth;
    for (Operation* op : block.snapshot()) {
      current_[depth] = op;
      for (size_t i = 0; op->is(kKernelOp) && i < op->operands().size(); ++i) {
        if (wantsCopy(*op, i)) op->setOperand(i, copyOf(op->operand(i), *op));
      }
      if (const auto call = prim::LinearCall::of(*op)) narrowCall(*op, *call);
      for (Block* inner : blocksOf(*op)) readCopies(*inner);
      for (const Value* result : op->results()) depths_[result] = depth;
    }
    current_.pop_back();
  }

  // If its result has become narrow, so must its bias.
  void narrowCall(Operation& op, prim::LinearCall call) {
    if (op.result()->type.dtype == call.result) return;
    call.result = narrow_;
    op.attributes = call.spec().attributes();
    if (call.hasBias && isFloat32(op.operand(call.Bias))) {
      op.setOperand(call.Bias, copyOf(op.operand(call.Bias), op));
    }
  }

  // It stands in the block of the value, and so outside the loops that only read that.
  Value* copyOf(Value* value, const Operation& reader) {
    Value*& copy = copies_[value];
    if (copy != nullptr) return copy;
    Operation& next = *current_[depths_.at(value)];
    const Operation* constant = definedBy(value, prim::kConstant);
    if (constant == nullptr) {
      return copy = convertInKernel(program_, value, narrow_, next, reader.location);
    }
    Builder builder(program_, next);
    const auto make = prim::isLearned(*constant) ? prim::learned : prim::constant;
    return copy = make(builder, rounded(prim::constantValue(*constant), reader)).value();
  }

  Literal rounded(const Literal& weights, const Operation& reader) const {
    constexpr int64_t kPartElements = 1 << 13;
    std::string bytes;
    bytes.reserve(weights.count() * sizeOf(narrow_));
    for (int64_t first = 0; first < weights.count(); first += kPartElements) {
      const int64_t count = std::min(kPartElements, weights.count() - first);
      const std::vector<double> part = weights.part(first, count).reals();
      for (const double weight : part) checkFits(weight, reader);
      bytes += Literal::ofReals(narrow_, {count}, part).bytes();
    }
    return {narrow_, weights.shape(), std::move(bytes)};
  }

  void checkFits(double weight, const Operation& reader) const {
    // The least number that float16 rounds to infinity.
    constexpr double kOverflow = 65520;
    if (narrow_ != DType::Float16 || std::isinf(weight) || !(std::abs(weight) >= kOverflow)) return;
    fail("{}: a weight of {:g} is too large for float16; use --precision bf16 or tf32",
         program_.describe(reader), weight);
  }

  // Their tiles round the weights as they decode them.
  void checkGroupsFit(const Operation& kernel) const {
    for (const Operation& op : kernelBody(kernel)) {
      if (!op.is(prim::kGroupedMatmul)) continue;
      const Value* scales = kernel.operand(operandPosition(kernel, op.operand(2)).value());
      const Operation* constant = definedBy(scales, prim::kConstant);
      if (constant == nullptr) continue;
      const bool hasBytes = prim::GroupFormat::of(op).bits() == 8;
      const double level = hasBytes ? 128 : prim::GroupFormat::kLargestLevel;
      for (const double scale : prim::constantValue(*constant).reals()) {
        checkFits(level * scale, op);
      }
    }
  }

  // ---- The kernels' bodies

  void finishKernel(Operation& kernel) {
    if (narrow_ == DType::Float16) checkGroupsFit(kernel);
    narrowKernel(program_, kernel, narrow_);
    if (isNeedlessCopy(kernel)) replaceByViews(kernel);
  }

  // What is left of the cast before a library's call, if its operand has become narrow.
  static bool isNeedlessCopy(const Operation& kernel) {
    const auto movesNothing = [](const Operation& op) {
      return op.is(kYieldOp) || isAlias(op) ||
             (prim::scalarOpOf(&op) == ScalarOp::Copy &&
              isStoredAs(op.operand(0)->type, op.result()->type.axisOrder()));
    };
    const auto isCall = [](const Operation* user) { return prim::isLibraryCall(*user); };
    const auto overwritesOperand = [&](const Operation* user) {
      return updatedOperand(*user) == kernel.operand(0);
    };
    return kernel.operands().size() == 1 && std::ranges::all_of(kernel.result()->users(), isCall) &&
           std::ranges::all_of(kernelBody(kernel), movesNothing) &&
           std::ranges::none_of(kernel.operand(0)->users(), overwritesOperand);
  }

  static void replaceByViews(Operation& kernel) {
    const Block& body = kernelBody(kernel);
    ValueMap mapping = {{body.arguments()[0], kernel.operand(0)}};
    for (const Operation& op : body) {
      if (isAlias(op)) {
        kernel.block().clone(op, mapping, &kernel);
      } else if (!op.is(kYieldOp)) {
        mapping[op.result()] = mapping.at(op.operand(0));
      }
    }
    replaceOp(kernel, {mapping.at(body.back().operand(0))});
  }

  Program& program_;
  const Target& target_;
  DType narrow_;
  NarrowValues values_;
  std::optional<CpuStorage> cpu_;
  // The float32 values between kernels, and those among them that exist only a band at a time.
  Values stored_;
  std::unordered_set<const Value*> chained_;
  SharedMemory memory_;
  ValueMap copies_;
  // For each depth of nesting, the op that `readCopies` is at; and the depth of each value.
  std::vector<Operation*> current_;
  std::unordered_map<const Value*, size_t> depths_;
};

}  // namespace

void narrowStorage(Program& program, const Target& target) {
  if (isHalf(factorTypeOf(target.precision))) StorageNarrower(program, target).run();
}

}  // namespace pirc
