// The passes by name, and the order in which `compile` runs them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/program.h"

namespace pirc {

struct Pass {
  std::string_view name;
  std::function<void(Program&)> run;
};

struct Optimizations {
  // False at -O0.
  bool enabled = true;
  std::vector<std::string> disabledPasses;
  bool forGpu = false;
  // If set, NVIDIA's libraries get the contractions that suit them, with factors of this type.
  std::optional<DType> libraryFactors;

  bool allows(std::string_view pass) const;
};

inline constexpr std::string_view kInferShapes = "infer-shapes";
// Not a pass over the IR: the code generator carries it out.
inline constexpr std::string_view kPlanMemory = "plan-memory";

// Disabling an unknown or a required pass is a UsageError.
std::vector<Pass> choosePasses(const Optimizations& optimizations);
// A UsageError if there is none.
Pass passNamed(std::string_view name);

// For help and messages.
std::vector<std::string> runnablePassNames();
std::vector<std::string> optionalPassNames();

}  // namespace pirc
