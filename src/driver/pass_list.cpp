#include "driver/pass_list.h"

#include "ops/inference.h"
#include "passes/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

struct Step {
  Pass pass;
  bool required = false;
  // Runs in its place where it is turned off.
  std::optional<Pass> substitute;
};

constexpr bool kRequired = true;

constexpr Step kSteps[] = {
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
  for (const Step& step : kSteps) {
    passes.push_back(step.pass);
    if (step.substitute) passes.push_back(*step.substitute);
  }
  return passes;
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
  for (const Step& step : kSteps) {
    if (step.required || optimizations.allows(step.pass.name)) {
      passes.push_back(step.pass);
    } else if (step.substitute) {
      passes.push_back(*step.substitute);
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
  for (const Step& step : kSteps) {
    if (!step.required) addOnce(names, step.pass.name);
  }
  names.emplace_back(kPlanMemory);
  return names;
}

}  // namespace pirc
