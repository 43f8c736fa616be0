#include "driver/pipeline.h"

#include "custom/op_library.h"
#include "frontend/found_files.h"
#include "frontend/model_file.h"
#include "frontend/weights.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "ops/external.h"
#include "ops/inference.h"
#include "ops/paddle/registry.h"
#include "passes/interface/edits.h"
#include "ranks/rank_files.h"
#include "support/text.h"

namespace pirc {
namespace {

void verifyAfter(const Pass& pass, const Program& program) {
  try {
    verify(program);
  } catch (const InputError& error) {
    bug(fmt::format("the pass {} broke the program: {}", pass.name, error.what()));
  }
}

// Gives a line for each input that this changes.
std::string takeActualSizes(Program& program, const ModelOptions& options) {
  std::string changes;
  for (size_t i = 0; i < program.inputs().size(); ++i) {
    const std::string& name = program.inputs()[i]->name;
    const auto actual = options.actualShapes.find(name);
    Dims& shape = program.declaredInputShapes[i];
    if (actual == options.actualShapes.end() || actual->second.size() != shape.size()) continue;
    const Dims declared = shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t size = actual->second[axis];
      if (shape[axis].constant() && size <= kMaxDimension) shape[axis] = size;
    }
    if (shape == declared) continue;
    changes += fmt::format("\nThe input {} is {}, where the model declares {}", inQuotes(name),
                           listText(actual->second), str(declared));
  }
  return changes;
}

// For the error that follows from them.
std::string sizesAgainstDeclared(const ModelOptions& options, OpRegistry& registry) {
  const Path file = findModelFile(options.model);
  if (options.actualShapes.empty() || hasTextExtension(file) || !is_regular_file(file)) return "";
  Program saved = readProgram(file, registry);
  return takeActualSizes(saved, options);
}

// Gives the pairs of --state, whose outputs it keeps beside the chosen ones.
std::vector<StatePair> cutAndConstrain(Program& program, const ModelOptions& options) {
  std::vector<StatePair> pairs = matchStatePairs(program, options.state, options.outputs);
  std::vector<std::string> outputs = options.outputs;
  for (const StatePair& pair : pairs) {
    if (!outputs.empty() && !contains(outputs, pair.output)) outputs.push_back(pair.output);
  }
  selectOutputs(program, outputs);
  nameInputSizes(program, options.shapes, options.assumptions);
  return pairs;
}

Program openModel(const ModelOptions& options, OpRegistry& registry) {
  Program program = readModel(options, registry);
  cutAndConstrain(program, options);
  return program;
}

// What the model takes without the flags, and the flags. Empty if it then takes anything or
// nothing.
std::string rulesAgainstFlags(const ModelOptions& options, OpRegistry& registry) {
  if (options.shapes.empty() && options.assumptions.empty()) return "";
  try {
    Program saved = openModel({.model = options.model, .outputs = options.outputs}, registry);
    inferShapes(saved);
    const std::vector<Rule> rules = saved.shapes.rules();
    if (rules.empty()) return "";
    std::string text = "\nAs saved, the model takes";
    for (size_t i = 0; i < saved.inputs().size(); ++i) {
      text += fmt::format(" {}={}", saved.inputs()[i]->name, str(saved.declaredInputShapes[i]));
    }
    text += " where";
    for (const Rule& rule : rules) text += "\n  " + rule.condition.str();
    text += "\nbut was given";
    for (const std::string& shape : options.shapes) text += fmt::format(" --shape '{}'", shape);
    for (const std::string& rule : options.assumptions) text += fmt::format(" --assume '{}'", rule);
    return text;
  } catch (const InputError&) {
    return "";
  }
}

// A size that a flag fixes fails deep in the network, so the error adds the rules on the inputs.
void inferUnderFlags(Program& program, const ModelOptions& options) {
  try {
    inferShapes(program);
  } catch (const InputError& error) {
    fail("{}{}{}", error.what(), sizesAgainstDeclared(options, program.registry()),
         rulesAgainstFlags(options, program.registry()));
  }
}

// Inference finds more that is unsupported. Where something is missing anyway, that is the news,
// and a contradiction may only follow from it.
void inferDespiteMissingOps(Program& program, const ModelOptions& options) {
  try {
    inferUnderFlags(program, options);
  } catch (const InputError&) {
    if (findUnsupported(program).empty()) throw;
  }
}

// After inference, since IR text need not state its types.
void checkOutputsAreTensors(const Program& program) {
  for (size_t i = 0; i < program.outputs().size(); ++i) {
    if (program.outputs()[i]->type.isTensor()) continue;
    fail("{}: {} cannot be an output, since it is not a tensor", program.sourceName,
         program.outputName(i));
  }
}

// No tensor of the C API holds them, and no kernel so much as copies them.
void checkNoComplexNumbers(const Program& program) {
  const auto check = [&](const Value* value, const std::string& owner) {
    if (!value->type.isTensor() || isComputable(value->type.dtype)) return;
    fail("{}: {} is {}, which is not supported", program.sourceName, owner,
         nameOf(value->type.dtype));
  };
  for (const Value* input : program.inputs()) check(input, "input " + inQuotes(input->name));
  walk(program.body(), [&](const Operation& op) {
    for (const Value* result : op.results()) check(result, "a result of " + op.location.str());
  });
}

}  // namespace

Program readModel(const ModelOptions& options, OpRegistry& registry) {
  const Path file = findModelFile(options.model);
  options.files->reads(file);
  if (const auto table = findRingTable(file, options.rings)) options.files->reads(*table);
  for (const std::string& library : options.opLibraries) {
    options.files->reads(library);
    loadOpLibrary(library, registry);
  }
  Program program = readProgram(file, registry);
  if (!hasTextExtension(file)) {
    // Not so in IR text, where a size may have been worked into a constant.
    takeActualSizes(program, options);
  } else if (file != options.model) {
    confineFoundText(program, file);
  }
  return program;
}

void prepareModel(Program& program, const ModelOptions& options) {
  const std::vector<StatePair> pairs = cutAndConstrain(program, options);
  inferDespiteMissingOps(program, options);
  checkSupported(program);
  checkOutputsAreTensors(program);
  checkNoComplexNumbers(program);
  keepAsState(program, pairs);
}

Program translateModel(const ModelOptions& options, OpRegistry& registry) {
  if (!options.state.empty()) return analyzeModel(options, registry);
  Program program = readModel(options, registry);
  selectOutputs(program, options.outputs);
  if (!options.shapes.empty() || !options.assumptions.empty()) {
    nameInputSizes(program, options.shapes, options.assumptions);
  }
  return program;
}

Program analyzeModel(const ModelOptions& options, OpRegistry& registry) {
  Program program = readModel(options, registry);
  const std::vector<StatePair> pairs = cutAndConstrain(program, options);
  inferUnderFlags(program, options);
  keepAsState(program, pairs);
  return program;
}

Program surveyModel(const ModelOptions& options, OpRegistry& registry) {
  Program program = openModel(options, registry);
  inferDespiteMissingOps(program, options);
  return program;
}

LoweredModel lowerModel(const ModelOptions& options, const LoweringOptions& lowering,
                        const Target& target, OpRegistry& registry, Progress& progress) {
  const std::vector<Pass> passes = choosePasses(target, lowering.optimizations);
  for (const Path& dump : passDumps(passes, lowering.dumpDirectory)) options.files->writes(dump);

  progress.stage("reading the model");
  const Path file = findModelFile(options.model);
  Program program = readModel(options, registry);
  std::optional<Weights> loaded;
  try {
    loaded = takeInitialSizes(program, file, lowering.params);
  } catch (const InputError&) {
    // Nobody should go looking for the weights of a program that will not compile.
    selectOutputs(program, options.outputs);
    checkSupported(program);
    throw;
  }
  // A combined weights file holds every parameter, also those that the outputs do not need.
  const Parameters parameters = parametersOf(program);
  prepareModel(program, options);
  if (program.outputs().empty() && std::ranges::none_of(program.body(), hasEffects)) {
    fail("{}: the program has no outputs; choose some with --outputs", program.sourceName);
  }
  const Values further = lowering.outputsIntermediates ? intermediateValues(program) : Values();
  for (const std::string& name : lowering.argmaxOutputs) appendArgmax(program, name);
  if (!further.empty()) appendOutputs(program, further);
  std::vector<Path> files = weightsFilesOf(parameters, file, lowering.params);
  for (const Path& weights : files) options.files->reads(weights);
  bindWeights(program, loaded ? *loaded : readWeights(parameters, file, lowering.params));
  // Each is freed as soon as a pass replaces it.
  loaded.reset();

  IntegerSurvey integers;
  const std::string_view deciding =
      lowering.optimizations.allows(kUseIntegers) ? kUseIntegers : kLowerConvTranspose;
  runPasses(program, passes, target, lowering.dumpDirectory, progress, [&](const Pass& pass) {
    if (target.isCpu() && pass.name == deciding) {
      integers = surveyIntegers(program, lowering.optimizations);
    }
  });
  files.insert(files.begin(), options.opLibraries.begin(), options.opLibraries.end());
  files.insert(files.begin(), file);
  std::optional<Path> ringTable = declareRings(program, file, options.rings);
  return {std::move(program), std::move(files), std::move(ringTable), std::move(integers)};
}

std::vector<Path> passDumps(std::span<const Pass> passes, const std::optional<Path>& folder) {
  std::vector<Path> files;
  for (size_t i = 0; folder && i <= passes.size(); ++i) {
    files.push_back(*folder /
                    fmt::format("{:02}-{}.pir", i, i == 0 ? "input" : passes[i - 1].name));
  }
  return files;
}

void runPasses(Program& program, std::span<const Pass> passes, const Target& target,
               const std::optional<Path>& dumpDirectory, Progress& progress,
               const std::function<void(const Pass&)>& afterEach) {
  const std::vector<Path> dumps = passDumps(passes, dumpDirectory);
  if (dumpDirectory) createDirectories(*dumpDirectory);
  auto dump = [&, next = size_t{0}]() mutable {
    if (dumpDirectory) writeFile(dumps[next++], printProgram(program));
  };
  progress.stage("optimising", passes.size());
  dump();
  for (const Pass& pass : passes) {
    pass.run(program, target);
    verifyAfter(pass, program);
    if (afterEach) afterEach(pass);
    dump();
    progress.advance();
  }
}

}  // namespace pirc
