// The way from the user's file to a program of kernels, and the stops along it.
#pragma once

#include <optional>
#include <span>

#include "driver/integer_survey.h"
#include "driver/model_options.h"
#include "driver/pass_list.h"
#include "support/progress.h"

namespace pirc {

struct LoweringOptions {
  // The weights, if they are not beside the program.
  std::optional<Path> params;
  // The outputs of which only the greatest elements are wanted.
  std::vector<std::string> argmaxOutputs;
  // If so, the `intermediateValues` follow the outputs.
  bool outputsIntermediates = false;
  Optimizations optimizations;
  // Receives the IR after each pass.
  std::optional<Path> dumpDirectory;
};

// Loads the op libraries, and reads the program as it is saved.
Program readModel(const ModelOptions& options, OpRegistry& registry);
// Cuts and constrains it as the options ask, infers its shapes, and refuses what pirc lacks.
void prepareModel(Program& program, const ModelOptions& options);

// As the file declares it, but for what the options ask.
Program translateModel(const ModelOptions& options, OpRegistry& registry);

// With every shape inferred. It needs no weights, and keeps the ops that pirc does not know.
Program analyzeModel(const ModelOptions& options, OpRegistry& registry);

// The same for `findUnsupported`: if the program lacks ops, its shapes may be left unfinished.
Program surveyModel(const ModelOptions& options, OpRegistry& registry);

struct LoweredModel {
  Program program;
  // The program's file, the op libraries, then the files of the weights.
  std::vector<Path> files;
  std::optional<Path> ringTable;
  IntegerSurvey integers;
};

// With its weights, and through every pass: ready for the code generator.
LoweredModel lowerModel(const ModelOptions& options, const LoweringOptions& lowering,
                        const Target& target, OpRegistry& registry, Progress& progress);

// The files that `runPasses` writes.
std::vector<Path> passDumps(std::span<const Pass> passes, const std::optional<Path>& folder);

void runPasses(Program& program, std::span<const Pass> passes, const Target& target,
               const std::optional<Path>& dumpDirectory, Progress& progress,
               const std::function<void(const Pass&)>& afterEach = {});

}  // namespace pirc
