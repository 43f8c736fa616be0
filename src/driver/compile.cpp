#include "driver/compile.h"

#include "codegen/codegen.h"
#include "codegen/host/header.h"
#include "driver/report.h"
#include "link/depfile.h"
#include "link/link.h"
#include "link/packed_weights.h"
#include "loader/library.h"
#include "ops/paddle/registry.h"
#include "support/text.h"

namespace pirc {
namespace {

Path headerPathOf(const Path& output) { return Path(output).replace_extension(".h"); }

// The user names only the output, and may not think of the header that goes with it.
void checkHeaderIsOurs(const Path& header) {
  if (!std::filesystem::exists(header)) return;
  const std::string start = readFile(header, kHeaderSignature.size());
  if (start.empty() || start == kHeaderSignature) return;
  fail("cannot write {}: pirc did not write the header that is there; give the output another name",
       header.string());
}

// Before the work, so that a mistake costs no wait.
void checkFiles(const CompileOptions& options, const Target& target) {
  std::vector<Path> written = {options.output, headerPathOf(options.output)};
  if (options.weights == WeightsPlace::External) written.push_back(weightsPathOf(options.output));
  if (options.depfile) written.push_back(*options.depfile);
  checkReplaceable(written);

  FileRoles& files = *options.model.files;
  for (const Path& file : written) files.writes(file);
  if (const std::optional<Path>& folder = options.lowering.dumpDirectory) {
    if (target.isCuda()) cuda::checkDumpFolder(*folder);
    for (const Path& file : earlierKernelDumps(*folder)) files.writes(file);
  }
  for (const std::string& file : options.linked) files.reads(file);
  if (options.nvrtc) files.reads(*options.nvrtc);
  checkHeaderIsOurs(headerPathOf(options.output));
  if (options.depfile && options.depfile->extension() == ".h") checkHeaderIsOurs(*options.depfile);
}

// Nothing for the CPU.
std::optional<cuda::Nvrtc> loadNvrtc(const CompileOptions& options, const Target& target) {
  if (!target.isCuda()) return std::nullopt;
  std::optional<cuda::Nvrtc> nvrtc(std::in_place, options.nvrtc, options.nvrtcFlags);
  for (const GpuArchitecture architecture : target.gpuArchitectures) {
    nvrtc->checkSupports(architecture);
  }
  return nvrtc;
}

}  // namespace

std::string compileModel(const CompileOptions& options, const Target& target, Progress& progress) {
  const OutputKind kind = outputKindOf(options.output);
  const std::string name =
      options.name.empty() ? modelNameFrom(options.output.stem().string()) : options.name;
  checkModelName(name);
  if (target.precision != Precision::Fp32 && !options.lowering.optimizations.allows(kPackWeights)) {
    throw UsageError("--precision needs the pass pack-weights, which is turned off");
  }
  const std::optional<cuda::Nvrtc> nvrtc = loadNvrtc(options, target);
  const std::vector<Path> linked(options.linked.begin(), options.linked.end());
  checkUsersFiles(linked, kind);
  checkFiles(options, target);

  OpRegistry registry;
  registerOps(registry);
  const auto [program, sources, ringTable, integers] =
      lowerModel(options.model, options.lowering, target, registry, progress);
  const GeneratedCode code =
      generateCode(program, target,
                   {.modelName = name,
                    .nvrtc = nvrtc ? &*nvrtc : nullptr,
                    .planMemory = options.lowering.optimizations.allows(kPlanMemory),
                    .dumpDirectory = options.lowering.dumpDirectory},
                   progress);

  progress.stage("linking");
  const bool external = options.weights == WeightsPlace::External;
  // An object without weights is the same for all of them.
  const std::string hash = hashOfFiles(
      std::span(sources).first(external ? 1 + options.model.opLibraries.size() : sources.size()));
  ModelObjects model = {&target.platform, name, code.objects, external ? Rope() : code.weights,
                        code.usesParts};
  model.objects.push_back(weightsObject(code.objects, code.weights, name, hash, options.weights));

  std::vector<OutputFile> files;
  files.push_back({options.output, linkModel(model, kind, linked)});
  files.push_back({headerPathOf(options.output), generateHeader(program, name)});
  if (external) {
    files.push_back({weightsPathOf(options.output),
                     weightsFile(code.objects, code.weights, hashOfFiles(sources))});
  }
  if (options.depfile) {
    std::vector<Path> read = sources;
    if (ringTable) read.push_back(*ringTable);
    read.insert(read.end(), linked.begin(), linked.end());
    files.push_back({*options.depfile, formatDepfile(options.output, read)});
  }

  const size_t codeBytes = files.front().bytes.size() - model.embeddedWeights.size();
  const std::string summary = describeResult(program, target, integers, code, codeBytes);
  replaceFiles(files);
  return fmt::format("Wrote {}_model to {}\n{}", name,
                     join(files, ", ", [](const OutputFile& file) { return file.path.string(); }),
                     summary);
}

}  // namespace pirc
