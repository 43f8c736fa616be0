#include "driver/pass_list.h"

#include "ops/inference.h"
#include "passes/library_calls.h"
#include "passes/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

struct Stage {
  Pass pass;
  bool required = false;
  // Runs in its place where it is turned off.
  std::optional<Pass> substitute;
};

constexpr bool kRequired = true;

constexpr Stage kStages[] = {
    {{"decompose", decompose}, kRequired},
    {{"complete-control-flow", completeControlFlow}, kRequired},
    // Before folding, while it still shows that two ops read one weight.
    {{"cse", eliminateCommonSubexpressions}},
    {{"fold-constants", foldConstants}},
    {{"simplify", simplify}},
    {{"cse", eliminateCommonSubexpressions}},
    {{"dce", eliminateDeadCode}},
    {{"fold-scales", foldScales}},
    {{"widen-late", widenLate}},
    {{"lower-conv-transpose", lowerConvTranspose}, kRequired},
    {{"pack-weights", packWeights}},
    {{"cse", eliminateCommonSubexpressions}},
    {{"fold-constants", foldConstants}},
    {{"use-winograd", useWinograd}},
    {{"assign-layouts", assignLayouts}},
    {{"split-reductions", splitReductions}},
    {.pass = {"fuse", fuse}, .substitute = Pass{"outline", outline}},
    {{"chain-kernels", chainKernels}},
};

std::vector<Pass> runnablePasses() {
  std::vector<Pass> passes = {{"infer-shapes", inferShapes}};
  for (const Stage& stage : kStages) {
    passes.push_back(stage.pass);
    if (stage.substitute) passes.push_back(*stage.substitute);
  }
  return passes;
}

Pass libraryPass(DType factors) {
  constexpr std::string_view kName = "call-libraries";
  if (factors == DType::Float16)
    return {kName, [](Program& it) { callLibraries(it, DType::Float16); }};
  if (factors == DType::BFloat16)
    return {kName, [](Program& it) { callLibraries(it, DType::BFloat16); }};
  return {kName, [](Program& it) { callLibraries(it, DType::Float32); }};
}

void addOnce(std::vector<std::string>& names, std::string_view name) {
  if (!contains(names, name)) names.emplace_back(name);
}

}  // namespace

bool Optimizations::allows(std::string_view pass) const {
  return enabled && !contains(disabledPasses, pass);
}

std::vector<Pass> choosePasses(const Optimizations& optimizations) {
  for (const std::string& name : optimizations.disabledPasses) {
    if (contains(optionalPassNames(), name)) continue;
    throw UsageError(
        fmt::format("{} {}; the passes that can be disabled are {}", inQuotes(name),
                    contains(runnablePassNames(), name) ? "is required" : "is not a pass",
                    join(optionalPassNames(), ", ")));
  }
  std::vector<Pass> passes;
  for (const Stage& stage : kStages) {
    if (stage.required || optimizations.allows(stage.pass.name)) {
      passes.push_back(stage.pass);
    } else if (stage.substitute) {
      passes.push_back(*stage.substitute);
    }
    if (stage.pass.run == lowerConvTranspose && optimizations.libraryFactors) {
      passes.push_back(libraryPass(*optimizations.libraryFactors));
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
  for (const Stage& stage : kStages) {
    if (!stage.required) addOnce(names, stage.pass.name);
  }
  names.emplace_back(kPlanMemory);
  return names;
}

}  // namespace pirc
