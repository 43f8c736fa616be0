#include "target/instruction_set.h"

#include "runtime/abi/model.h"
#include "support/error.h"

namespace pirc {

std::vector<Level> levelsOf(CpuFamily family) {
  using enum CpuFamily;
  using enum Feature;
  std::vector<Level> levels = {
      {X86_64, "x86-64-v4", PIRC_ISA_X86_64_V4, {Sse2, Avx2, Fma, HalfConversion, Avx512}, true},
      {X86_64, "x86-64-v3", PIRC_ISA_X86_64_V3, {Sse2, Avx2, Fma, HalfConversion}, true},
      {X86_64, "x86-64-v2", PIRC_ISA_X86_64_V2, {Sse2}, false},
      {X86_64, "x86-64", PIRC_ISA_X86_64, {Sse2}, true},
      {AArch64, "generic", PIRC_ISA_AARCH64, {Neon, Fma, HalfConversion}, true},
  };
  std::erase_if(levels, [&](const Level& level) { return level.family != family; });
  return levels;
}

std::vector<Extension> extensionsOf(CpuFamily family) {
  using enum CpuFamily;
  using enum Feature;
  std::vector<Extension> extensions = {
      {X86_64, Avx512Vnni, "avx512vnni", PIRC_EXTENSION(PIRC_CPUID_7_0_ECX, 11), PIRC_ISA_X86_64_V4,
       1},
      {X86_64, Avx512Bf16, "avx512bf16", PIRC_EXTENSION(PIRC_CPUID_7_1_EAX, 5), PIRC_ISA_X86_64_V4,
       2},
      {X86_64, AvxVnni, "avxvnni", PIRC_EXTENSION(PIRC_CPUID_7_1_EAX, 4), PIRC_ISA_X86_64_V3, 1},
      {AArch64, NeonDotProduct, "dotprod", PIRC_EXTENSION(PIRC_HWCAP, 20), PIRC_ISA_AARCH64, 1},
      {AArch64, NeonInt8Matrices, "i8mm", PIRC_EXTENSION(PIRC_HWCAP2, 13), PIRC_ISA_AARCH64, 1},
      {AArch64, NeonBf16, "bf16", PIRC_EXTENSION(PIRC_HWCAP2, 14), PIRC_ISA_AARCH64, 2},
  };
  std::erase_if(extensions, [&](const Extension& extension) { return extension.family != family; });
  return extensions;
}

InstructionSet::InstructionSet(const Level& itsLevel, std::string_view cpu)
    : level(itsLevel), features(level.features), tunedFor(cpu), core{vectorUnit(), cachesOf(cpu)} {}

std::vector<Extension> InstructionSet::extensions() const {
  std::vector<Extension> own = extensionsOf(level.family);
  std::erase_if(own, [&](const Extension& extension) { return !features.has(extension.feature); });
  return own;
}

void InstructionSet::add(const Extension& extension) {
  features.add(extension.feature);
  core.unit.features.add(extension.feature);
}

InstructionSet InstructionSet::limitedTo(std::span<const ContractionTypes> used) const {
  InstructionSet limited = *this;
  limited.features = level.features;
  for (const Extension& extension : extensions()) {
    const auto serves = [&](const ContractionTypes& types) {
      return types.areNarrow() && sizeOf(types.right) == extension.factorBytes;
    };
    if (std::ranges::any_of(used, serves)) limited.features.add(extension.feature);
  }
  return limited;
}

std::string InstructionSet::name() const {
  std::string text(level.name);
  for (const Extension& extension : extensions()) text.append("+").append(extension.name);
  return text;
}

int64_t InstructionSet::id() const {
  const std::vector<Extension> own = extensions();
  invariant(own.size() <= PIRC_MAX_EXTENSIONS, "an instruction set has too many extensions");
  uint64_t flags = 0;
  for (const Extension& extension : own) flags = flags << PIRC_ISA_FIELD_BITS | extension.flag;
  return static_cast<int64_t>(flags << PIRC_ISA_FIELD_BITS) | level.id;
}

cpu::VectorUnit InstructionSet::vectorUnit() const {
  using enum Feature;
  const int narrower = features.has(Avx2) ? 32 : 16;
  return {.bytes = features.has(Avx512) ? 64 : narrower,
          .registers = features.has(Avx512) || features.has(Neon) ? 32 : 16,
          .hasFma = features.has(Fma),
          .hasMasks = features.has(Avx512),
          .features = features};
}

std::vector<InstructionSet> portableInstructionSets(CpuFamily family) {
  std::vector<InstructionSet> sets;
  for (const Level& level : levelsOf(family)) {
    if (!level.isDefault) continue;
    std::vector<InstructionSet> extended = {{level, level.name}};
    for (const Extension& extension : extensionsOf(family)) {
      if (extension.level != level.id) continue;
      InstructionSet next = extended.back();
      next.add(extension);
      extended.push_back(next);
    }
    sets.insert(sets.end(), extended.rbegin(), extended.rend());
  }
  return sets;
}

}  // namespace pirc
