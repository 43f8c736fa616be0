#include "codegen/codegen.h"

#include "analysis/typical_sizes.h"
#include "codegen/body/step.h"
#include "codegen/cpu/generate.h"
#include "codegen/host/host.h"
#include "ops/external.h"
#include "support/parallel.h"
#include "support/text.h"

namespace pirc {
namespace {

std::optional<Path> dumpPath(const CodegenOptions& options, const std::string& name) {
  if (!options.dumpDirectory) return std::nullopt;
  return *options.dumpDirectory / name;
}

}  // namespace

std::vector<Path> earlierKernelDumps(const Path& folder) {
  constexpr std::string_view kExtensions[] = {".loops", ".ll", ".cu", ".cuh", ".launches"};
  std::vector<Path> files;
  std::error_code mayNotExistYet;
  for (const Path& file : std::filesystem::directory_iterator(folder, mayNotExistYet)) {
    if (contains(kExtensions, file.extension().native())) files.push_back(file);
  }
  return files;
}

GeneratedCode generateCode(const Program& program, const Target& target,
                           const CodegenOptions& options, Progress& progress) {
  BufferAssignment assignment = assignBuffers(program);
  HostProgram host = {program, options.modelName, assignment};
  GeneratedCode code = {.launches = assignment.kernels.size()};
  host.steps = mapTo(assignment.kernels, [&](const auto* op) { return stepFor(*op, assignment); });
  code.usesParts = target.isCuda() || std::ranges::any_of(assignment.kernels,
                                                          [](auto* op) { return isExternal(*op); });
  code.weights = std::move(assignment.weights);

  const std::vector<InstructionSet> variants = cpu::variantsFor(program, target);
  cpu::GeneratedKernels kernels;
  if (target.isCuda()) {
    cuda::generate(host, target, *options.nvrtc, options.dumpDirectory, progress);
    code.instructionSets = mapTo(host.device->images, [](const DeviceImage& image) {
      return GpuArchitecture{image.architecture, image.isPtx}.name();
    });
    code.distinctKernels = host.device->functions.size();
  } else {
    kernels = cpu::generate(host, variants, options.dumpDirectory, progress);
    code.instructionSets = mapTo(variants, std::mem_fn(&InstructionSet::name));
    code.distinctKernels = kernels.distinct;
  }

  // Only now, since schedules may have added buffers.
  if (options.planMemory) {
    const SymbolValues typical = typicalSizes(program);
    host.memoryPlan = planMemory(assignment.buffers, typical);
    code.typicalWorkspaceBytes = offsetsAt(*host.memoryPlan, typical).back();
  }

  code.objects.resize(kernels.batches.size() + 1);
  progress.stage("generating code", code.objects.size());
  parallelFor(code.objects.size(), [&](size_t i) {
    if (i == 0) {
      code.objects[i] =
          lowering::compileHost(host, target.platform, variants, dumpPath(options, "host.ll"));
    } else {
      const cpu::KernelBatch& batch = kernels.batches[i - 1];
      const auto dump = dumpPath(options, fmt::format("{}.{}.ll", batch.set->name(), i));
      code.objects[i] = lowering::compileKernels(batch.kernels, target, *batch.set, dump);
    }
    progress.advance();
  });
  code.device = std::move(host.device);
  return code;
}

}  // namespace pirc
