#include "target_flags.h"

#include "target/names/names.h"

namespace pirc::cli {

std::optional<std::string_view> firstGpuFlag(const TargetFlags& flags,
                                             const CompileOptions& options) {
  if (!flags.gpuArchitectures.empty()) return "--arch";
  if (flags.usesCudaLibraries) return "--cuda-libs";
  if (options.nvrtc) return "--nvrtc";
  if (!options.nvrtcFlags.empty()) return "--nvrtc-flag";
  return std::nullopt;
}

Target resolveTarget(const TargetFlags& flags, const CompileOptions& options,
                     DefaultMachine machine) {
  if (const auto flag = firstGpuFlag(flags, options); flag && !flags.isCuda()) {
    throw UsageError(fmt::format("{} needs --target cuda", *flag));
  }
  if (!flags.isCuda() && flags.precision != Precision::Fp32 && flags.precision != Precision::Bf16) {
    throw UsageError(fmt::format("--precision {} needs --target cuda; a CPU takes fp32 or bf16",
                                 nameOf(flags.precision)));
  }
  if (flags.isCuda() && !flags.cpus.empty()) {
    throw UsageError("--cpu does not apply to --target cuda, whose host code runs on any CPU");
  }
  const Platform& platform = flags.triple.empty() ? hostPlatform() : platformNamed(flags.triple);
  Target target = portableTarget(platform, flags.device, flags.precision);
  target.usesCudaLibraries = flags.usesCudaLibraries;

  std::vector<std::string> names = flags.isCuda() ? flags.gpuArchitectures : flags.cpus;
  if (names.empty() && machine == DefaultMachine::This) names = {"native"};
  if (!names.empty() && flags.isCuda()) {
    target.gpuArchitectures = gpuArchitecturesNamed(names, flags.precision);
  } else if (!names.empty()) {
    target.instructionSets = instructionSetsNamed(names, platform);
  }
  if (!flags.scheduleFor.empty()) {
    const Core core = instructionSetsNamed({flags.scheduleFor}, platform).front().core;
    for (InstructionSet& set : target.instructionSets) set.core = core;
  }
  return target;
}

}  // namespace pirc::cli
