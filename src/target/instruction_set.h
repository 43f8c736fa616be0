// A CPU's instruction set, as a set of features, and the core that code for it is tuned for.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "target/caches.h"
#include "target/platform.h"
#include "target/vector_unit.h"

namespace pirc {

// A baseline that many CPUs share, and that LLVM and the runtime both know by name.
struct Level {
  CpuFamily family;
  std::string_view name;
  int64_t id;  // PIRC_ISA_...
  Features features;
  // Whether an object has code for it if the user names no CPU.
  bool isDefault;
};

// The best first.
std::vector<Level> levelsOf(CpuFamily family);

// A feature that some CPUs have beyond their level.
struct Extension {
  CpuFamily family;
  Feature feature;
  // As LLVM spells it.
  std::string_view name;
  // Where the CPU reports it: a PIRC_EXTENSION, which the runtime tests without knowing its
  // meaning.
  int64_t flag;
  // The one that it extends.
  int64_t level;
  // It serves contractions whose factors are of this size: 8-bit integers, or bfloat16.
  size_t factorBytes;
};

// A CPU that has one usually has the earlier ones of its level too.
std::vector<Extension> extensionsOf(CpuFamily family);

// All that a schedule knows of a CPU.
struct Core {
  cpu::VectorUnit unit;
  Caches caches;
};

struct InstructionSet {
  InstructionSet(const Level& itsLevel, std::string_view cpu);

  Level level;
  Features features;
  // One of LLVM's names.
  std::string tunedFor;
  // That of `tunedFor`, unless a test asks for the loops of another CPU.
  Core core;

  // Those among its features.
  std::vector<Extension> extensions() const;
  // The same set, with only the extensions that serve contractions of these types.
  InstructionSet limitedTo(std::span<const ContractionTypes> used) const;
  void add(const Extension& extension);
  // Such as `x86-64-v3` or `generic+dotprod`.
  std::string name() const;
  // What the runtime tests for: the `isa` of a `pirc_variant`.
  int64_t id() const;
  cpu::VectorUnit vectorUnit() const;
};

// Between them, they run on every CPU of the family. The best first.
std::vector<InstructionSet> portableInstructionSets(CpuFamily family);

}  // namespace pirc
