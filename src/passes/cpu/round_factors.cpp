#include "passes/cpu/round_factors.h"

#include "analysis/exact_uses.h"
#include "analysis/typical_sizes.h"
#include "ops/blocks.h"
#include "ops/layout.h"
#include "ops/prim.h"
#include "ops/prim/attention.h"
#include "ops/prim/rounded_factors.h"
#include "passes/generic/pack_weights.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

constexpr ContractionTypes kRoundedTypes = {DType::BFloat16, DType::BFloat16, DType::Float32};

// A contraction as a product of matrices. Only the rows that share a right factor count together.
struct ProductSizes {
  double rows = 1, depth, taps = 1, columns, matrices;

  // A matrix's open size may as well be large. That of an image is a batch, or has a usual size.
  ProductSizes(const Operation& op, const SymbolValues& typical) {
    const auto most = [](std::span<const DimExpr> sizes) {
      double count = 1;
      for (const DimExpr size : sizes) count *= static_cast<double>(size.range().max);
      return count;
    };
    const prim::Packing packing = prim::Packing::of(op);
    const std::span<const DimExpr> right = op.operand(1)->type.shape;
    const std::span<const DimExpr> result = op.result()->type.shape;
    depth = static_cast<double>(*packing.depth.constant());
    columns = static_cast<double>(*packing.channels.constant());
    if (op.is(prim::kPackedMatmul)) {
      const size_t batchAxes = right.size() - 3;
      matrices = most(right.first(batchAxes));
      rows = most(result.first(result.size() - 1).subspan(batchAxes));
      return;
    }
    matrices = most(right.first(1));
    columns /= matrices;
    taps = most(right.subspan(2, right.size() - 4));
    for (size_t axis = 0; axis < result.size(); ++axis) {
      if (axis != 1) rows *= static_cast<double>(evaluate(result[axis], typical));
    }
  }
};

// The schedule of narrow products needs a known depth and width, and rows that lie along the depth.
bool suitsNarrowSchedule(const Operation& op) {
  if (!op.is(prim::kPackedMatmul) && !op.is(prim::kPackedConv)) return false;
  const ContractionTypes types = prim::typesOf(op);
  const prim::Packing packing = prim::Packing::of(op);
  const Type& left = op.operand(0)->type;
  const Ints order = significantOrder(left);
  return types.left == DType::Float32 && isFloat(types.right) &&
         types.accumulator == DType::Float32 && packing.layout.interleave == 1 &&
         packing.depth.constant() && packing.channels.constant() && !order.empty() &&
         order.back() == (op.is(prim::kPackedConv) ? 1 : left.rank() - 1);
}

bool gainsFromRounding(const Operation& op, const SymbolValues& typical) {
  // A picture's few channels would not fill the pairs of a dot product.
  constexpr double kLeastDepth = 8;
  // With fewer for each result, the epilogue and the stores take most of the time.
  constexpr double kLeastProducts = 16;
  // Each tap's inputs are packed apart, which a smaller matrix of weights does not repay.
  constexpr double kLeastWeightsInTap = 192;
  // Reading a weight takes as long as so many uses of it.
  constexpr double kReadCost = 8;
  // About 4 microseconds.
  constexpr double kLeastWork = 1 << 17;
  // A right factor that is computed must be interleaved in each run.
  constexpr double kLeastRowsToInterleave = 256;

  const ProductSizes sizes(op, typical);
  const bool isConstant = definedBy(op.operand(1), prim::kConstant) != nullptr;
  const double weights = sizes.matrices * sizes.taps * sizes.depth * sizes.columns;
  return sizes.depth >= kLeastDepth && sizes.depth * sizes.taps >= kLeastProducts &&
         (sizes.taps == 1 || sizes.depth * sizes.columns >= kLeastWeightsInTap) &&
         weights * std::max(sizes.rows, kReadCost) >= kLeastWork &&
         (isConstant || sizes.rows >= kLeastRowsToInterleave);
}

// A few rows wait for memory, and are multiplied in float32 anyway.
bool isAttentionWorthRounding(const Operation& op) {
  constexpr int64_t kFewRows = 8, kLeastDepth = 8;
  if (!op.is(prim::kAttention) || op.result()->type.dtype != DType::Float32) return false;
  const prim::Attention attention(op);
  return (attention.groupSize * attention.queries).range().max > kFewRows &&
         attention.depth.range().max >= kLeastDepth;
}

class FactorRounder {
 public:
  FactorRounder(Program& program, const Target& target)
      : program_(program), target_(target), fold_(constantFolder(program)) {}

  void run() {
    choose();
    forEachBlock(program_, [&](Block& block) {
      std::vector<Operation*> ops = block.snapshot();
      std::erase_if(ops, [&](const Operation* op) { return chosen_.erase(op) == 0; });
      for (Operation* op : ops) round(*op);
    });
    eraseDeadOps(program_.body());
  }

 private:
  // A result that is needed exactly stays so, unless a rounded layer comes before it anyway, as it
  // does before the logits of an argmax. A comparison or a rounding makes a value exact again.
  void choose() {
    const SymbolValues typical = typicalSizes(program_);
    const ExactValues needed = valuesNeededExactly(program_.body());
    std::unordered_set<const Value*> inexact;
    walk(std::as_const(program_).body(), [&](const Operation& op) {
      bool isInexact = false;
      for (size_t i = 0; i < op.operands().size(); ++i) {
        isInexact |= inexact.contains(op.operand(i)) && !jumpsIn(op, i);
      }
      const bool gains = isAttentionWorthRounding(op) ||
                         (suitsNarrowSchedule(op) && gainsFromRounding(op, typical));
      if (gains && (isInexact || !needed.contains(op.result()))) {
        chosen_.insert(&op);
        isInexact = true;
      }
      if (isInexact) inexact.insert(op.results().begin(), op.results().end());
    });
  }

  void round(Operation& op) {
    if (op.is(prim::kAttention)) {
      prim::AttentionSpec spec = prim::AttentionSpec::of(op);
      spec.roundsFactors = true;
      op.attributes = spec.attributes();
      return;
    }
    const prim::Packing packing = prim::Packing::of(op);
    const PackedLayout layout = {
        packing.layout.panelWidth,
        target_.packedLayout(kRoundedTypes, packing.depth, packing.channels).interleave};
    Value* panels = op.operand(1);
    Operation* source = panels->definingOp();
    Builder builder(program_, op);
    if (definedBy(panels, prim::kConstant) == nullptr) {
      // The copy that put them in order is not needed twice.
      if (prim::scalarOpOf(source) == ScalarOp::Copy) panels = source->operand(0);
      const Tensor right = interleaved(builder(panels), layout);
      return replaceOp(op, {prim::withRoundedFactors(op, right, layout).value()});
    }
    Value*& rounded = constants_[panels];
    if (rounded == nullptr) {
      Builder beside(program_, *source);
      rounded = folded(interleaved(beside(panels), layout).value());
    }
    replaceOp(op, {prim::withRoundedFactors(op, builder(rounded), layout).value()});
    if (!source->isUnused()) return;
    constants_.erase(panels);
    source->erase();
  }

  static Tensor interleaved(Tensor panels, const PackedLayout& layout) {
    return interleaveRows(prim::cast(panels, DType::BFloat16), layout);
  }

  // Only this value is folded, since a filter that Winograd transforms in each run must not be.
  Value* folded(Value* value) {
    Operation& op = *value->definingOp();
    if (op.is(prim::kConstant)) return value;
    const Values operands = mapTo(Values(op.operands()), [&](Value* each) { return folded(each); });
    Value* constant = fold_(op);
    if (constant == nullptr) return value;
    replaceOp(op, {constant});
    for (Value* operand : operands) {
      if (operand->users().empty()) operand->definingOp()->erase();
    }
    return constant;
  }

  Program& program_;
  const Target& target_;
  Pattern fold_;
  std::unordered_set<const Operation*> chosen_;
  // Several contractions may share one.
  ValueMap constants_;
};

}  // namespace

void roundFactors(Program& program, const Target& target) {
  if (target.precision == Precision::Bf16) FactorRounder(program, target).run();
}

double speedupFromRounding(const Target& target) {
  // Intel's cores issue a dot product of pairs at half the rate of a multiply-add.
  const auto gains = [](const InstructionSet& set) {
    const Features& features = set.core.unit.features;
    return features.has(Feature::NeonBf16) ||
           (features.has(Feature::Avx512Bf16) && set.tunedFor.starts_with("znver"));
  };
  const bool allGain = std::ranges::all_of(target.instructionSets, gains);
  return target.precision == Precision::Bf16 && allGain ? 2 : 1;
}

}  // namespace pirc
