#include "quantize/float_program.h"

#include "driver/pipeline.h"
#include "frontend/model_file.h"
#include "frontend/weights.h"
#include "ir/text.h"
#include "link/link.h"
#include "ops/collectives.h"
#include "ops/external.h"
#include "ops/prim.h"
#include "ops/prim/groups.h"
#include "ranks/rank_files.h"
#include "support/limits.h"
#include "support/text.h"
#include "target/names/names.h"

namespace pirc::quantizer {
namespace {

void checkNotQuantized(const Program& program) {
  walk(program.body(), [&](const Operation& op) {
    // An op that only widens stored weights, as a table's, leaves the layers to quantise.
    const std::string_view name = op.info().shortName();
    if (!name.starts_with("quantize") && !name.starts_with("fake_") &&
        !op.is(prim::kDequantizeGroups)) {
      return;
    }
    fail("{}: the model is quantised already; compile it as it is", program.describe(op));
  });
}

}  // namespace

void checkFiles(const QuantizeOptions& options) {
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

Program readFloatProgram(const QuantizeOptions& options, OpRegistry& registry, Progress& progress) {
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
  return program;
}

bool needsPeers(const Operation& op) {
  return prim::usesRing(op) ||
         (isExternal(op) && externalCallOf(op).host.part == RuntimePart::Stage);
}

uint64_t constantBytes(const Program& program) {
  uint64_t bytes = 0;
  walk(program.body(), [&](const Operation& op) {
    if (op.is(prim::kConstant)) bytes += prim::constantValue(op).bytes().size();
  });
  return bytes;
}

uint64_t writeProgram(const Program& program, const Path& output) {
  const Rope text = printProgram(program);
  if (text.size() > kMaxProgramTextBytes) {
    fail("{} would take {}, which is past the limit of {} for program text", output.string(),
         byteSizeText(text.size()), byteSizeText(kMaxProgramTextBytes));
  }
  replaceFiles({{output, text}});
  return text.size();
}

}  // namespace pirc::quantizer
