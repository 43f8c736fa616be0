// What a model is compiled for. It is resolved once, before the first pass, and nothing changes it.
#pragma once

#include <optional>
#include <vector>

#include "target/contraction_types.h"
#include "target/gpu.h"
#include "target/instruction_set.h"
#include "target/packed_layout.h"

namespace pirc {

enum class Device { Cpu, Cuda };

// Of the factors in a float32 model's matmuls and dense convolutions. Sums are always float32.
enum class Precision { Fp32, Tf32, Fp16, Bf16 };

// As `--precision` spells it.
std::string_view nameOf(Precision precision);
// The type in which such a factor is stored.
DType factorTypeOf(Precision precision);
// The number of the first GPU architecture that can multiply in it.
int oldestArchitectureFor(Precision precision);

struct Target {
  Platform platform;
  Device device = Device::Cpu;
  // The object has code for each, and the runtime takes the first that the CPU has. Beside a GPU
  // there is just one, which every CPU has.
  std::vector<InstructionSet> instructionSets;
  // The oldest first. Empty for the CPU.
  std::vector<GpuArchitecture> gpuArchitectures;
  Precision precision = Precision::Fp32;
  // Whether cuBLASLt and cuDNN get the contractions that suit them.
  bool usesCudaLibraries = false;

  bool isCpu() const { return device == Device::Cpu; }
  bool isCuda() const { return device == Device::Cuda; }
  // For the passes, whose result serves all the instruction sets: the smallest of their caches.
  Caches caches() const;
  // The type of 8-bit activations that its dot products multiply with int8 weights.
  DType quantizedActivationType() const;
  // One layout serves all the instruction sets, so that an object holds its weights once.
  PackedLayout packedLayout(const ContractionTypes& types, DimExpr depth, DimExpr columns) const;
  // That of the codes of a `prim.grouped_matmul`, if the back end has a schedule for it.
  std::optional<int64_t> groupedPanelWidth() const;
};

// What `--target` gives when no other flag is set.
Target portableTarget(const Platform& platform, Device device = Device::Cpu,
                      Precision precision = Precision::Fp32);

}  // namespace pirc
