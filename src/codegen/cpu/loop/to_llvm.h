// Loop IR to machine code.
#pragma once

#include <optional>
#include <span>

#include "codegen/cpu/loop/ir.h"
#include "support/files.h"
#include "target/target.h"

namespace pirc::lowering {

struct NamedKernel {
  std::string symbol;
  loop::Kernel code;
};

// How much the kernel uses of the scratch memory that it is given.
int64_t scratchBytesOf(const loop::Kernel& kernel);

// An ELF object in which each kernel is a `pirc_kernel`. The LLVM IR goes to `dump`.
std::string compileKernels(std::span<const NamedKernel> kernels, const Target& target,
                           const InstructionSet& instructionSet, const std::optional<Path>& dump);

}  // namespace pirc::lowering
