#include "driver/pass_list.h"

#include "driver/composites.h"
#include "ops/inference.h"
#include "passes/cpu/integers.h"
#include "passes/cpu/passes.h"
#include "passes/cpu/round_factors.h"
#include "passes/cuda/call_libraries.h"
#include "passes/cuda/fewer_launches.h"
#include "passes/generic/caches.h"
#include "passes/generic/collectives.h"
#include "passes/generic/decompose.h"
#include "passes/generic/passes.h"
#include "passes/generic/quantized.h"
#include "passes/generic/recognize_attention.h"
#include "support/text.h"

namespace pirc {
namespace {

enum class Need : uint8_t { Optional, Required };

bool onAnyTarget(const Target&) { return true; }
bool onCpu(const Target& target) { return target.isCpu(); }
bool inHalfPrecision(const Target& target) { return isHalf(factorTypeOf(target.precision)); }
bool onCpuInHalfPrecision(const Target& target) { return onCpu(target) && inHalfPrecision(target); }
bool onGpu(const Target& target) { return target.isCuda(); }
bool withCudaLibraries(const Target& target) { return target.usesCudaLibraries; }

void keepScheduledComposites(Program& program, const Target& target) {
  keepComposites(program, std::bind_front(hasSchedule, std::cref(target)));
}

void recognizeScheduledAttention(Program& program, const Target& target) {
  recognizeAttention(program, std::bind_front(hasSchedule, std::cref(target)));
}

struct PipelineEntry {
  Pass pass;
  Need need = Need::Optional;
  bool (*appliesTo)(const Target&) = onAnyTarget;
  // Runs in its place where it is turned off.
  std::optional<Pass> substitute;
};

const std::vector<PipelineEntry>& pipeline() {
  using enum Need;
  static const std::vector<PipelineEntry> kEntries = {
      {{"decompose", decompose}, Required},
      {{"quantize-levels", quantizeLevels}},
      {{"pack-groups", packGroups}},
      {.pass = {"keep-composites", keepScheduledComposites},
       .substitute = Pass("decompose-composites", decomposeComposites)},
      {{"complete-control-flow", completeControlFlow}, Required},
      {{"drop-unread", dropUnread}},
      {{"drop-replicated", dropReplicated}, Required},
      {{"widen-collectives", widenCollectives}, Required, onCpu},
      {{"tie-embeddings", tieEmbeddings}},
      // Before folding, while it still shows that two ops read one weight.
      {{"cse", eliminateCommonSubexpressions}},
      {{"fold-constants", foldConstants}},
      {{"simplify", simplify}},
      {{"cse", eliminateCommonSubexpressions}},
      {{"dce", eliminateDeadCode}},
      {{"expose-caches", exposeCaches}},
      {{"recognize-attention", recognizeScheduledAttention}},
      {{"narrow-factors", narrowFactors}},
      {{"fold-scales", foldScales}},
      {{"select-early", selectEarly}},
      {{"resize-late", resizeLate}},
      {{"compose-layers", composeLayers}},
      {{"convolve-tokens", convolveTokens}, Optional, onCpu},
      {{"sum-products", sumProducts}, Optional, onCpu},
      {{"merge-matmuls", mergeMatmuls}, Optional, onGpu},
      {{"merge-grouped-matmuls", mergeGroupedMatmuls}, Optional, onCpu},
      {{"widen-late", widenLate}},
      {{"scatter-counts", scatterCounts}, Optional, onCpu},
      {{"move-levels", moveLevels}, Optional, onCpu},
      {{"merge-scales", mergeScales}},
      {{kLowerConvTranspose, lowerConvTranspose}, Required},
      {{kUseIntegers, useIntegers}, Optional, onCpu},
      {{"multiply-caches", multiplyCaches}},
      {{"call-libraries", callLibraries}, Required, withCudaLibraries},
      {{kPackWeights, packWeights}},
      {{"cse", eliminateCommonSubexpressions}},
      {{"fold-constants", foldConstants}},
      {{"mark-small-pairs", markSmallPairs}, Optional, onCpu},
      {{"use-winograd", useWinograd}, Optional, onCpu},
      // After packing, which is among the work that a loop would repeat.
      {{"hoist-invariants", hoistInvariants}},
      {{"drop-unread", dropUnread}},
      {{"grow-in-place", growInPlace}},
      {{"assign-layouts", assignLayouts}},
      // It reads the layouts, and adds values that need them too.
      {{"round-factors", roundFactors}, Optional, onCpuInHalfPrecision},
      {{"assign-layouts", assignLayouts}, Optional, onCpuInHalfPrecision},
      {{"split-reductions", splitReductions}, Optional, onCpu},
      {.pass = {"fuse", fuse}, .substitute = Pass("outline", outline)},
      {{"round-in-floats", roundInFloats}, Optional, onCpu},
      {{"chain-kernels", chainKernels}, Optional, onCpu},
      {{"narrow-storage", narrowStorage}, Optional, inHalfPrecision},
      {{"make-views", makeViews}, Optional, onGpu},
      {{"chain-pools", chainPools}, Optional, onGpu},
      {{"merge-concats", mergeConcats}, Optional, onGpu},
      {{"update-state-in-place", updateStateInPlace}},
      {{"schedule-collectives", scheduleCollectives}, Required},
  };
  return kEntries;
}

std::vector<Pass> runnablePasses() {
  std::vector<Pass> passes = {{kInferShapes, inferShapes}};
  for (const PipelineEntry& entry : pipeline()) {
    passes.push_back(entry.pass);
    if (entry.substitute) passes.push_back(*entry.substitute);
  }
  return passes;
}

void addOnce(std::vector<std::string>& names, std::string_view name) {
  if (!contains(names, name)) names.emplace_back(name);
}

}  // namespace

void Optimizations::disable(std::string_view pass) {
  const std::vector<std::string> optional = optionalPassNames();
  if (!contains(optional, pass)) {
    throw UsageError(
        fmt::format("{} {}; the passes that can be disabled are {}", inQuotes(pass),
                    contains(runnablePassNames(), pass) ? "is required" : "is not a pass",
                    join(optional, ", ")));
  }
  disabled_.emplace_back(pass);
}

bool Optimizations::allows(std::string_view pass) const {
  return enabled_ && !contains(disabled_, pass);
}

std::vector<Pass> choosePasses(const Target& target, const Optimizations& optimizations) {
  std::vector<Pass> passes;
  for (const PipelineEntry& entry : pipeline()) {
    if (!entry.appliesTo(target)) continue;
    if (entry.need == Need::Required || optimizations.allows(entry.pass.name)) {
      passes.push_back(entry.pass);
    } else if (entry.substitute) {
      passes.push_back(*entry.substitute);
    }
  }
  return passes;
}

Pass passNamed(std::string_view name) {
  for (const Pass& pass : runnablePasses()) {
    if (pass.name == name) return pass;
  }
  throw UsageError(fmt::format("{} is not a pass; the passes are {}", inQuotes(name),
                               join(runnablePassNames(), ", ")));
}

std::vector<std::string> runnablePassNames() {
  std::vector<std::string> names;
  for (const Pass& pass : runnablePasses()) addOnce(names, pass.name);
  return names;
}

std::vector<std::string> optionalPassNames() {
  std::vector<std::string> names;
  for (const PipelineEntry& entry : pipeline()) {
    if (entry.need == Need::Optional) addOnce(names, entry.pass.name);
  }
  names.emplace_back(kPlanMemory);
  return names;
}

}  // namespace pirc
