#include "quantize/quantize.h"

#include "driver/pipeline.h"
#include "frontend/model_file.h"
#include "frontend/weights.h"
#include "ir/text.h"
#include "link/link.h"
#include "ops/collectives.h"
#include "ops/external.h"
#include "ops/paddle/registry.h"
#include "ops/prim.h"
#include "ops/state.h"
#include "passes/interface/edits.h"
#include "quantize/program_copy.h"
#include "quantize/search.h"
#include "ranks/rank_files.h"
#include "support/limits.h"
#include "target/names/names.h"

namespace pirc {
namespace {

using namespace quantizer;

// Before the work, so that a mistake costs no wait.
void checkRequest(const QuantizeOptions& options) {
  if (!(options.maxError >= 0)) {
    throw UsageError(fmt::format("--max-error is {}, but must be 0 or more", options.maxError));
  }
  if (!hasTextExtension(options.output)) {
    throw UsageError(
        fmt::format("the output must end in .pir, but is {}", options.output.string()));
  }
  checkReplaceable({&options.output, 1});
  options.model.files->writes(options.output);
  for (const std::string& file : options.linked) options.model.files->reads(file);
}

Machine thisMachine(const QuantizeOptions& options) {
  Machine machine = {portableTarget(hostPlatform()),
                     options.threads,
                     {options.linked.begin(), options.linked.end()}};
  machine.target.instructionSets = instructionSetsNamed({"native"}, hostPlatform());
  checkUsersFiles(machine.linked, OutputKind::SharedLibrary);
  return machine;
}

void checkNotQuantized(const Program& program) {
  walk(program.body(), [&](const Operation& op) {
    // An op that only widens stored weights, as a table's, leaves the layers to quantise.
    const std::string_view name = op.info().shortName();
    if (!name.starts_with("quantize") && !name.starts_with("fake_")) return;
    fail("{}: the model is quantised already; compile it as it is", program.describe(op));
  });
}

// A sample must be one whole run.
void checkRunsAlone(const Program& program) {
  for (const StateSlot& slot : stateOf(program)) {
    if (slot.write == nullptr) continue;
    fail(
        "{}: the model keeps {} from run to run, so single samples cannot tell its error; make "
        "that "
        "state an input and an output",
        program.sourceName, inQuotes(slot.name));
  }
  walk(program.body(), [&](const Operation& op) {
    if (!prim::usesRing(op) &&
        !(isExternal(op) && externalCallOf(op).host.part == RuntimePart::Stage)) {
      return;
    }
    fail("{}: a model that needs other ranks or stages cannot be quantised", program.describe(op));
  });
}

// With the passes that rearrange its arithmetic, which could not once it is rounded. They are the
// same for every target, and leave the composites whole.
Program readFloatProgram(const QuantizeOptions& options, const Target& target, OpRegistry& registry,
                         Progress& progress) {
  progress.stage("reading the model");
  if (isLibrary(options.model.model)) {
    fail("{}: this is compiled code; give the model itself", options.model.model.string());
  }
  const Path file = findModelFile(options.model.model);
  Program program = readModel(options.model, registry);
  std::optional<Weights> loaded = takeInitialSizes(program, file, options.params);
  const Parameters parameters = parametersOf(program);
  prepareModel(program, options.model);
  checkNotQuantized(program);
  if (program.outputs().empty()) {
    fail("{}: the program has no outputs; choose some with --outputs", program.sourceName);
  }
  for (const Path& weights : weightsFilesOf(parameters, file, options.params)) {
    options.model.files->reads(weights);
  }
  bindWeights(program, loaded ? *loaded : readWeights(parameters, file, options.params));
  loaded.reset();

  const auto names = {"decompose",  "complete-control-flow",
                      "cse",        "fold-constants",
                      "simplify",   "cse",
                      "dce",        "fold-scales",
                      "widen-late", "dce"};
  runPasses(program, mapTo(names, passNamed), target, std::nullopt, progress);
  checkRunsAlone(program);
  return program;
}

// Every fourth is set aside, so that both parts cover a folder that is sorted by kind.
void divideSamples(const std::vector<Path>& files, Job& job) {
  const size_t period = std::clamp<size_t>(files.size(), 2, 4);
  for (size_t i = 0; i < files.size(); ++i) {
    (i % period == period - 1 ? job.samplesSetAside : job.calibrationSamples).push_back(files[i]);
  }
}

uint64_t constantBytes(const Program& program) {
  uint64_t bytes = 0;
  walk(program.body(), [&](const Operation& op) {
    if (op.is(prim::kConstant)) bytes += prim::constantValue(op).bytes().size();
  });
  return bytes;
}

std::vector<FloatLayer> floatLayersOf(const Graph& graph, const Calibration& calibration,
                                      const SearchResult& result) {
  std::vector<FloatLayer> layers;
  for (size_t i = 0; i < graph.layers.size(); ++i) {
    if (result.choice[i]) continue;
    std::string reason = calibration.layers[i].obstacle;
    if (reason.empty()) reason = fmt::format("an error of {:.2g} by itself", result.harms[i]);
    layers.push_back({graph.layers[i].result->definingOp()->location, reason});
  }
  layers.insert(layers.end(), graph.floatLayers.begin(), graph.floatLayers.end());
  return layers;
}

}  // namespace

QuantizationReport quantizeModel(const QuantizeOptions& options, Progress& progress) {
  checkRequest(options);
  const Machine machine = thisMachine(options);
  const std::vector<Path> files = findSamples(options.samples, *options.model.files);
  OpRegistry registry;
  registerOps(registry);
  Program program = readFloatProgram(options, machine.target, registry, progress);
  const std::vector<std::string> outputNames = mapTo(
      sequence(0, std::ssize(program.outputs())), [&](int64_t i) { return program.outputName(i); });
  const std::vector<Measure> measures = appendMeasures(program);
  const auto inputOf = [](const Value* input) {
    return SampleInput{input->name, input->type.dtype};
  };
  Job job = {.program = program,
             .graph = findLayers(program, measuredOps(program, measures)),
             .machine = machine,
             .inputs = mapTo(program.inputs(), inputOf),
             .progress = progress};
  divideSamples(files, job);

  progress.stage("compiling in float32");
  Executable reference(copyOf(program), machine);
  progress.stage("checking the samples", files.size());
  for (const Path& file : files) {
    reference.run(job.read(file));
    progress.advance();
  }
  const Calibration calibration = calibrate(job);
  const SearchResult result = chooseLayers(job, calibration, measures, reference, options.maxError);

  progress.stage("writing");
  Program quantized = quantizedProgram(job, calibration, result.choice);
  const auto first = quantized.outputs().begin();
  setOutputs(quantized, {first, first + std::ssize(outputNames)}, outputNames);
  Rope text = printProgram(quantized);
  if (text.size() > kMaxProgramTextBytes) {
    fail("{} would take {}, which is past the limit of {} for program text",
         options.output.string(), byteSizeText(text.size()), byteSizeText(kMaxProgramTextBytes));
  }
  QuantizationReport report = {
      .output = options.output,
      .fileBytes = text.size(),
      .weightBytes = constantBytes(quantized),
      .floatWeightBytes = constantBytes(program),
      .calibrationSamples = job.calibrationSamples.size(),
      .samplesSetAside = job.samplesSetAside.size(),
      .maxError = options.maxError,
      .int8Layers = static_cast<size_t>(std::ranges::count(result.choice, true)),
      .floatLayers = floatLayersOf(job.graph, calibration, result),
      .unmeasurableSamples = result.unmeasurable};
  for (size_t i = 0; i < measures.size(); ++i) {
    report.errors.push_back({measures[i].label, result.errors.of(i)});
  }
  replaceFiles({{options.output, std::move(text)}});
  return report;
}

}  // namespace pirc
