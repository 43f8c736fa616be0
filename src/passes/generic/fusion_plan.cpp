#include "passes/generic/fusion_plan.h"

#include <map>
#include <ranges>

#include "analysis/index_maps.h"
#include "analysis/levels.h"
#include "ops/builtin.h"
#include "ops/composite.h"
#include "ops/contractions.h"
#include "ops/external.h"
#include "ops/layout.h"
#include "ops/prim.h"
#include "ops/prim/attention.h"
#include "passes/generic/copies.h"
#include "support/text.h"

namespace pirc {
namespace {

// Bounds the size of a kernel, and the recomputation inside one: each reduction of a row computes
// the ops before it again.
constexpr int kMaxEpilogueOps = 48;
constexpr int kMaxKernelOps = 200;
constexpr int kMaxReductions = 3;
// With so few ops and their cached loads, a GPU still waits only for a gather's stores.
constexpr int kMaxGatheredOps = 3;

// How a kernel reads a value. A frame is a loop nest: that of the kernel's result, or that of a
// reduction inside it.
struct Read {
  enum class Kind {
    Aligned,   // at the frame's own index
    Mapped,    // each element at most once, through the index map `via`
    Row,       // once for each row, through the broadcast `via`
    Repeated,  // anything else
  };
  const Operation* kernel;
  const Operation* frame;
  bool insideReduction = false;
  Kind kind = Kind::Aligned;
  const Operation* via = nullptr;

  bool operator==(const Read&) const = default;
};

struct KernelFacts {
  bool hasOwnLoops = false;  // those of a contraction, a scan or an update
  int ops = 0;
  int reductions = 0;
  std::optional<Ints> rowAxes;
};

bool isElementwise(const Operation& op) { return op.find<Elementwise>() != nullptr; }

// Nothing is fused with these: their operands and their result are in memory. A composite alone
// reads its operands through the index maps that leave them strided.
bool standsAlone(const Operation& op) {
  return op.is(prim::kConcat) || op.is(prim::kCall) || isComposite(op);
}

// Whether a reduction reads a copy whose layout joins its rows. Reading them from where their
// pieces were would go lane by lane.
bool readsRearranged(const Operation& op) {
  const Operation* view = op.is(prim::kReduce) ? definedBy(op.operand(0), prim::kReshape) : nullptr;
  return view != nullptr && isAlias(*view) && &view->block() == &op.block() &&
         prim::scalarOpOf(view->operand(0)->definingOp()) == ScalarOp::Copy;
}

// The axes that a broadcast fills in, if that is all that it does.
std::optional<Ints> spreadAxes(const Operation& op) {
  if (!op.is(prim::kBroadcast)) return std::nullopt;
  const Dims& from = op.operand(0)->type.shape;
  const Dims& to = op.result()->type.shape;
  if (from.size() != to.size()) return std::nullopt;
  Ints axes;
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    if (from[axis] != to[axis] && from[axis] != 1) return std::nullopt;
    if (from[axis] != to[axis]) axes.push_back(axis);
  }
  return axes;
}

class Planner {
 public:
  Planner(Block& block, Fusion fusion) : block_(block), fusion_(fusion), ops_(block.snapshot()) {
    std::erase_if(
        ops_, [](const Operation* op) { return !op->info().has(Trait::Pure) || isExternal(*op); });
    for (const Operation* op : ops_) classify(*op);
  }

  FusionPlan plan() {
    storeWhatMustBe();
    if (fusion_ == Fusion::None) {
      for (const Operation* op : ops_) {
        if (!op->is(prim::kBroadcast) && !op->is(prim::kConstant)) {
          plan_.stored.insert(op->result());
        }
      }
      return plan_;
    }
    // Backwards, so that where two contractions meet in a sum, the later one takes it.
    for (const Operation* op : std::views::reverse(ops_)) {
      if (prim::isContraction(*op)) growEpilogue(*op);
    }
    for (const Operation* op : std::views::reverse(ops_)) place(*op);
    return plan_;
  }

 private:
  bool isStored(const Value* value) const { return plan_.stored.contains(value); }

  void classify(const Operation& op) {
    positions_.emplace(&op, positions_.size());
    const auto isIn = [](const auto& set) { return [&](Value* v) { return set.contains(v); }; };
    const Type& type = op.result()->type;
    const bool number = op.is(prim::kConstant) && type.count() == 1 && !prim::isLearned(op);
    const bool source = number || op.is(prim::kIota) || op.is(prim::kDims);
    const bool simple = op.find<IndexMap>() != nullptr ||
                        (isElementwise(op) && (isInteger(type.dtype) || type.count() == 1));
    if (source || (simple && std::ranges::all_of(op.operands(), isIn(formulas_)))) {
      int size = 1;
      for (const Value* operand : op.operands()) size += formulas_.at(operand);
      if (size <= kMaxEpilogueOps) formulas_.emplace(op.result(), size);
    }
    if (op.is(prim::kReduce) ||
        (isElementwise(op) && std::ranges::any_of(op.operands(), isIn(rowResults_)))) {
      rowResults_.insert(op.result());
    }
  }

  bool isOwn(const Operation* op) const { return positions_.contains(op); }

  void storeWhatMustBe() {
    for (const Operation* op : ops_) {
      for (const Value* operand : op->operands()) {
        if (!isOwn(operand->definingOp())) plan_.stored.insert(operand);
      }
    }
    if (block_.back().is(kOutputOp)) {
      for (const Value* output : block_.back().operands()) store(output, ownsItsSource(output));
    }
    for (const Operation* op : ops_) {
      const bool hasOwnLoops = op->is(prim::kScan) || prim::isUpdate(*op);
      kernels_[op].hasOwnLoops = hasOwnLoops;
      if (hasOwnLoops || standsAlone(*op) || (isWeight(*op) && !formulas_.contains(op->result()))) {
        plan_.stored.insert(op->result());
      }
      if (!std::ranges::all_of(op->result()->users(), [&](auto* user) { return isOwn(user); })) {
        store(op->result(), true);
      }
      if (prim::isUpdate(*op)) store(op->operand(0), false);
      if (fusion_ == Fusion::ForCpu && readsRearranged(*op)) store(op->operand(0), true);
      if (!standsAlone(*op) && !prim::isContraction(*op)) continue;
      for (const Value* operand : op->operands()) {
        store(isComposite(*op) ? sourceInMemory(*op, operand) : operand, !op->is(prim::kConcat));
      }
    }
  }

  // The CPU's attention also widens what it loads, such as a cache in float16.
  const Value* sourceInMemory(const Operation& composite, const Value* operand) {
    const bool widens = fusion_ == Fusion::ForCpu && composite.is(prim::kAttention);
    const Value* source = stridedSource(operand, block_, widens);
    for (const Value* value = operand; value != source; value = value->definingOp()->operand(0)) {
      inComposite_.insert(value->definingOp());
    }
    return source;
  }

  void store(const Value* value, bool mayAlias) {
    if (!plan_.stored.insert(value).second || !mayAlias || !isAlias(*value->definingOp())) return;
    plan_.aliases.insert(value);
    store(value->definingOp()->operand(0), true);
  }

  // Whether the memory behind a chain of aliases is free to be the caller's output buffer.
  static bool ownsItsSource(const Value* value) {
    const Operation* op = value->definingOp();
    if (!canBePlaced(value)) return false;
    return !isAlias(*op) || (op->operand(0)->users().size() == 1 && ownsItsSource(op->operand(0)));
  }

  // Whether the op is part of the way from stored bytes to the floats that they stand for. It is
  // cheaper for each reader to go that way than for the floats to be stored.
  bool readsLevels(const Operation& op) const {
    if (fusion_ != Fusion::ForCpu) return false;
    if (const std::optional<Dequantized> read = Dequantized::of(op.result())) {
      return definedBy(read->levels, prim::kConstant) == nullptr;
    }
    // These change the sign of the levels.
    const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(&op);
    if ((scalarOp != ScalarOp::Cast && scalarOp != ScalarOp::Xor) ||
        !isByte(op.operand(0)->type.dtype) || !isByte(op.result()->type.dtype) ||
        (scalarOp == ScalarOp::Xor && !formulas_.contains(op.operand(1)))) {
      return false;
    }
    const Operation* source = op.operand(0)->definingOp();
    return isStored(op.operand(0)) || (scalarOp == ScalarOp::Cast && readsLevels(*source));
  }

  // Follows a contraction's users for as long as they can be applied to a tile in registers, and
  // stores the last value that all later ops go through.
  void growEpilogue(const Operation& contraction) {
    std::vector<const Operation*> epilogue = {&contraction};
    size_t accepted = 1;
    std::multimap<size_t, const Operation*> waiting;
    while (!isStored(epilogue.back()->result()) && epilogue.size() < kMaxEpilogueOps) {
      for (const Operation* user : epilogue.back()->result()->users()) {
        waiting.emplace(positions_.at(user), user);
      }
      if (waiting.empty()) break;
      const Operation* next = waiting.begin()->second;
      waiting.erase(positions_.at(next));
      const auto* map = next->find<IndexMap>();
      const bool permutes = map != nullptr && map->toResult && waiting.empty();
      if (inEpilogue_.contains(next) || (!isElementwise(*next) && !permutes)) break;
      epilogue.push_back(next);
      if (waiting.empty() && (isElementwise(*next) || isStored(next->result()))) {
        accepted = epilogue.size();
      }
    }
    epilogue.resize(accepted);
    while (!isStored(epilogue.back()->result()) && readsLevels(*epilogue.back())) {
      epilogue.pop_back();
    }
    inEpilogue_.insert(epilogue.begin(), epilogue.end());
    plan_.stored.insert(epilogue.back()->result());
    kernels_[epilogue.back()].hasOwnLoops = true;
  }

  // All users have been placed. Either joins their kernels or starts one.
  void place(const Operation& op) {
    std::vector<Read> reads = std::move(reads_[op.result()]);
    if (!isStored(op.result()) && !canJoin(op, reads)) plan_.stored.insert(op.result());
    if (isStored(op.result())) reads = {Read{&op, &op}};
    for (const Read& read : reads) {
      KernelFacts& kernel = kernels_[read.kernel];
      ++kernel.ops;
      if (prim::isReduction(op)) ++kernel.reductions;
      if (op.is(prim::kReduce) && read.kind == Read::Kind::Row && !read.insideReduction) {
        kernel.rowAxes = prim::reducedAxes(op);
      }
      for (size_t i = 0; i < op.operands().size(); ++i) {
        std::vector<Read>& known = reads_[op.operand(i)];
        const Read passed = readOfOperand(op, read);
        if (!isStored(op.operand(i)) && !contains(known, passed)) known.push_back(passed);
      }
    }
  }

  static Read readOfOperand(const Operation& op, Read read) {
    using Kind = Read::Kind;
    if (isElementwise(op)) return read;
    if (op.is(prim::kReduce)) {
      // A row's reduction runs over the same row as its frame.
      if (read.kind == Kind::Row) return {read.kernel, read.frame, read.insideReduction};
      return {read.kernel, &op, true};
    }
    const bool once = read.kind == Kind::Aligned || read.kind == Kind::Mapped;
    Kind kind = Kind::Repeated;
    if (op.find<IndexMap>() != nullptr && once && !prim::repeatsElements(op)) kind = Kind::Mapped;
    if (op.is(prim::kScan) || prim::isUpdate(op)) kind = Kind::Mapped;
    if (read.kind == Kind::Aligned && spreadAxes(op)) kind = Kind::Row;
    return {read.kernel, read.frame, read.insideReduction, kind, &op};
  }

  // Whether memory gives the value by way of index maps, and of cheap ops, which use up `budget`.
  bool isCheapFromMemory(const Value* value, int& budget) const {
    if (isStored(value) || formulas_.contains(value)) return true;
    const Operation& op = *value->definingOp();
    const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(&op);
    if (scalarOp ? infoOf(*scalarOp).cost > 1 || --budget < 0 : op.find<IndexMap>() == nullptr) {
      return false;
    }
    return std::ranges::all_of(op.operands(),
                               [&](const Value* each) { return isCheapFromMemory(each, budget); });
  }

  // To save a launch, a gather such as an upsampling computes an element again for each copy.
  bool isWorthRecomputing(const Operation& op, const Read& read) {
    const KernelFacts& kernel = kernels_[read.kernel];
    int budget = kMaxGatheredOps;
    return fusion_ == Fusion::ForGpu && isElementwise(op) && read.kind == Read::Kind::Repeated &&
           read.via->is(prim::kGather) && !kernel.hasOwnLoops && kernel.reductions == 0 &&
           kernel.ops < kMaxKernelOps && isCheapFromMemory(op.result(), budget);
  }

  // A linear resize blends along one axis, and then along the other. A CPU's epilogue does both,
  // since the rows of the small image stay in cache, and the half-resized ones may not.
  bool isBlendForEpilogue(const Operation& op, const std::vector<Read>& reads) const {
    const auto gathersVectors = [](const Value* value) {
      const Operation* gather = definedBy(value, prim::kGather);
      return gather != nullptr &&
             !contains(prim::indexedAxes(*gather), gather->operand(0)->type.axisOrder().back());
    };
    const auto isWeighted = [&](const Value* value) {
      return prim::scalarOpOf(value->definingOp()) == ScalarOp::Mul &&
             std::ranges::any_of(value->definingOp()->operands(), gathersVectors);
    };
    const auto isGatheredInEpilogue = [&](const Read& read) {
      return read.kernel == reads[0].kernel && inEpilogue_.contains(read.kernel) &&
             read.kind == Read::Kind::Repeated && read.via->is(prim::kGather);
    };
    if (fusion_ != Fusion::ForCpu || reads.size() != 2 ||
        !std::ranges::all_of(reads, isGatheredInEpilogue)) {
      return false;
    }
    return isWeighted(op.result()) || (prim::scalarOpOf(&op) == ScalarOp::Add &&
                                       std::ranges::all_of(op.operands(), isWeighted));
  }

  bool canJoin(const Operation& op, const std::vector<Read>& reads) {
    if (inEpilogue_.contains(&op) || formulas_.contains(op.result()) || op.is(prim::kBroadcast)) {
      return true;
    }
    if (inComposite_.contains(&op) && isElementwise(op)) return true;
    if (reads.size() == 1 && isWorthRecomputing(op, reads[0])) return true;
    if (isBlendForEpilogue(op, reads)) return true;
    const auto isSpread = [](const Read& read) {
      return read.kind != Read::Kind::Mapped && read.via != nullptr && spreadAxes(*read.via);
    };
    if (readsLevels(op) && std::ranges::none_of(reads, isSpread)) return true;
    return std::ranges::all_of(reads, [&](const Read& read) {
      if (kernels_[read.kernel].ops >= kMaxKernelOps) return false;
      // Index maps cost only addressing, so every user may have its own.
      if (op.find<IndexMap>() != nullptr || op.is(prim::kGather)) return true;
      if (read.kernel != reads[0].kernel || read.kind == Read::Kind::Repeated) return false;
      if (read.kind == Read::Kind::Mapped && reads.size() > 1) return false;
      if (prim::isReduction(op)) return reductionFits(op, read);
      return read.kind != Read::Kind::Row ||
             (rowResults_.contains(op.result()) && !kernels_[read.kernel].hasOwnLoops);
    });
  }

  bool reductionFits(const Operation& op, const Read& read) {
    const KernelFacts& kernel = kernels_[read.kernel];
    if (kernel.hasOwnLoops || kernel.reductions >= kMaxReductions) return false;
    // One result for each of the kernel's, which rules out loops over rows around it.
    if (read.kind != Read::Kind::Row) return !read.insideReduction && !kernel.rowAxes;
    if (!op.is(prim::kReduce)) return false;
    const Ints axes = prim::reducedAxes(op);
    if (spreadAxes(*read.via) != axes ||
        read.via->result()->type.shape != op.operand(0)->type.shape) {
      return false;
    }
    if (read.insideReduction) return prim::reducedAxes(*read.frame) == axes;
    return kernel.rowAxes ? kernel.rowAxes == axes : kernel.reductions == 0;
  }

  Block& block_;
  Fusion fusion_;
  // Those that kernels can be made of.
  std::vector<Operation*> ops_;
  std::unordered_map<const Operation*, size_t> positions_;
  // Values that are cheap functions of their index alone, with the number of ops that each takes.
  std::unordered_map<const Value*, int> formulas_;
  // Reductions, and what is computed from them element by element.
  std::unordered_set<const Value*> rowResults_;
  std::unordered_set<const Operation*> inEpilogue_, inComposite_;
  std::unordered_map<const Value*, std::vector<Read>> reads_;
  std::unordered_map<const Operation*, KernelFacts> kernels_;
  FusionPlan plan_;
};

}  // namespace

FusionPlan planFusion(Block& block, Fusion fusion) { return Planner(block, fusion).plan(); }

}  // namespace pirc
