#include "quantize/quantize.h"

#include "driver/pipeline.h"
#include "ops/paddle/registry.h"
#include "ops/state.h"
#include "passes/interface/edits.h"
#include "quantize/float_program.h"
#include "quantize/program_copy.h"
#include "quantize/search.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace quantizer;

// A sample must be one whole run.
void checkRunsAlone(const Program& program) {
  for (const StateSlot& slot : stateOf(program)) {
    if (slot.write == nullptr) continue;
    fail(
        "{}: the model keeps {} from run to run, so single samples cannot tell its error; make "
        "that state an input and an output",
        program.sourceName, inQuotes(slot.name));
  }
  walk(program.body(), [&](const Operation& op) {
    if (!needsPeers(op)) return;
    fail("{}: a model that needs other ranks or stages cannot be quantised", program.describe(op));
  });
}

// Runs the passes that rearrange its arithmetic, which could not once it is rounded. They are the
// same for every target, and leave the composites whole.
void rearrange(Program& program, const Target& target, Progress& progress) {
  const auto names = {"decompose",  "complete-control-flow",
                      "cse",        "fold-constants",
                      "simplify",   "cse",
                      "dce",        "fold-scales",
                      "widen-late", "dce"};
  runPasses(program, mapTo(names, passNamed), target, std::nullopt, progress);
}

// Every fourth is set aside, so that both parts cover a folder that is sorted by kind.
void divideSamples(const std::vector<Path>& files, Job& job) {
  const size_t period = std::clamp<size_t>(files.size(), 2, 4);
  for (size_t i = 0; i < files.size(); ++i) {
    (i % period == period - 1 ? job.samplesSetAside : job.calibrationSamples).push_back(files[i]);
  }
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
  // One op of the user's, such as an `rnn`, may have become several.
  for (const FloatLayer& layer : graph.floatLayers) {
    if (!contains(layers, layer)) layers.push_back(layer);
  }
  return layers;
}

}  // namespace

QuantizationReport quantizeModel(const QuantizeOptions& options, Progress& progress) {
  if (!(options.maxError >= 0)) {
    throw UsageError(fmt::format("--max-error is {}, but must be 0 or more", options.maxError));
  }
  checkFiles(options);
  const Machine machine = thisMachine(options);
  const std::vector<Path> files = findSamples(options.samples, *options.model.files);
  OpRegistry registry;
  registerOps(registry);
  Program program = readFloatProgram(options, registry, progress);
  rearrange(program, machine.target, progress);
  checkRunsAlone(program);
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
  Reference reference(copyOf(program), machine);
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
  QuantizationReport report = {
      .output = options.output,
      .fileBytes = writeProgram(quantized, options.output),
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
  return report;
}

}  // namespace pirc
