#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/AArch64TargetParser.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/X86TargetParser.h>

#include <set>

#include "support/error.h"
#include "support/text.h"
#include "target/names/names.h"

namespace pirc {
namespace {

// As LLVM spells them.
using FeatureNames = std::set<std::string, std::less<>>;

FeatureNames namesIn(const llvm::StringMap<bool>& features) {
  FeatureNames names;
  for (const auto& entry : features) {
    if (entry.getValue()) names.emplace(entry.getKey());
  }
  return names;
}

FeatureNames featuresOfX86(std::string_view cpu) {
  if (llvm::X86::parseArchX86(cpu, true) == llvm::X86::CK_None) {
    throw UsageError(fmt::format(
        "--cpu: {} is not an x86-64 CPU; use native, x86-64, x86-64-v2, x86-64-v3, x86-64-v4, or "
        "a name that LLVM knows, such as znver3",
        inQuotes(cpu)));
  }
  llvm::SmallVector<llvm::StringRef> features;
  llvm::X86::getFeaturesForCPU(cpu, features);
  // A CPU's list may leave out what its other features imply, and what all 64-bit CPUs have.
  llvm::StringMap<bool> all;
  for (const llvm::StringRef feature : features) {
    all[feature] = true;
    llvm::X86::updateImpliedFeatures(feature, true, all);
  }
  for (const char* feature : {"x87", "64bit", "cmov"}) all.erase(feature);
  return namesIn(all);
}

FeatureNames featuresOfAArch64(std::string_view cpu) {
  const auto info = llvm::AArch64::parseCpu(cpu);
  if (!info) {
    throw UsageError(fmt::format(
        "--cpu: {} is not an AArch64 CPU; use generic, or a name that LLVM knows, such as "
        "cortex-a76",
        inQuotes(cpu)));
  }
  llvm::AArch64::ExtensionSet extensions;
  extensions.addCPUDefaults(*info);
  std::vector<llvm::StringRef> features;
  llvm::AArch64::getExtensionFeatures(extensions.Enabled, features);
  FeatureNames names;
  for (const llvm::StringRef feature : features) names.emplace(feature.ltrim('+'));
  return names;
}

InstructionSet instructionSetNamed(const std::string& name, const Platform& platform) {
  const bool isNative = name == "native";
  if (isNative && platform.family != hostPlatform().family) {
    throw UsageError(
        fmt::format("--cpu native means this machine, which is not {}", platform.name));
  }
  const auto featuresOf = platform.family == CpuFamily::X86_64 ? featuresOfX86 : featuresOfAArch64;
  const FeatureNames features =
      isNative ? namesIn(llvm::sys::getHostCPUFeatures()) : featuresOf(name);
  const std::vector<Level> levels = levelsOf(platform.family);
  // Every CPU of the family has the last.
  const auto level = std::find_if(levels.begin(), levels.end() - 1, [&](const Level& candidate) {
    return std::ranges::includes(features, featuresOf(candidate.name));
  });
  InstructionSet set(*level, isNative ? llvm::sys::getHostCPUName().str() : name);
  for (const Extension& extension : extensionsOf(platform.family)) {
    if (extension.level == level->id && features.contains(extension.name)) set.add(extension);
  }
  return set;
}

}  // namespace

std::vector<InstructionSet> instructionSetsNamed(const std::vector<std::string>& cpus,
                                                 const Platform& platform) {
  std::vector<InstructionSet> sets =
      mapTo(cpus, [&](const std::string& name) { return instructionSetNamed(name, platform); });
  std::ranges::stable_sort(sets, std::greater(), [](const InstructionSet& set) {
    return std::tuple(set.level.id, set.extensions().size(), set.id());
  });
  const auto twin = std::ranges::adjacent_find(sets, {}, &InstructionSet::id);
  if (twin != sets.end()) {
    throw UsageError(fmt::format("--cpu: {} and {} would get the same instructions; name one",
                                 twin[0].tunedFor, twin[1].tunedFor));
  }
  return sets;
}

}  // namespace pirc
