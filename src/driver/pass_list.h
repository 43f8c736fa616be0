// The passes by name, and the order in which `compile` runs them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/program.h"
#include "target/target.h"

namespace pirc {

struct Pass {
  Pass(std::string_view itsName, void (*function)(Program&, const Target&))
      : name(itsName), run(function) {}
  Pass(std::string_view itsName, void (*function)(Program&))
      : name(itsName), run([function](Program& program, const Target&) { function(program); }) {}

  std::string_view name;
  std::function<void(Program&, const Target&)> run;
};

// Which of the optional passes run.
class Optimizations {
 public:
  // As -O0 does.
  void disableAll() { enabled_ = false; }
  // A pass that is unknown or required is a UsageError.
  void disable(std::string_view pass);

  bool areEnabled() const { return enabled_; }
  bool disablesAny() const { return !disabled_.empty(); }
  bool allows(std::string_view pass) const;

 private:
  bool enabled_ = true;
  std::vector<std::string> disabled_;
};

inline constexpr std::string_view kInferShapes = "infer-shapes";
inline constexpr std::string_view kLowerConvTranspose = "lower-conv-transpose";
inline constexpr std::string_view kUseIntegers = "use-integers";
inline constexpr std::string_view kPackWeights = "pack-weights";
// Not a pass over the IR: the code generator carries it out.
inline constexpr std::string_view kPlanMemory = "plan-memory";

std::vector<Pass> choosePasses(const Target& target, const Optimizations& optimizations);
// A UsageError if there is none.
Pass passNamed(std::string_view name);

// For help and messages.
std::vector<std::string> runnablePassNames();
std::vector<std::string> optionalPassNames();

}  // namespace pirc
