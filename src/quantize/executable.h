// A program that is compiled for this machine, and run in this process.
#pragma once

#include <pirc/runtime.h>

#include <exception>
#include <functional>
#include <optional>

#include "ir/program.h"
#include "loader/library.h"
#include "ops/builder.h"
#include "quantize/samples/samples.h"
#include "target/target.h"

namespace pirc::quantizer {

struct Machine {
  Target target;
  // 0 for one on each usable CPU.
  int threads = 0;
  // They hold the C functions of custom ops.
  std::vector<Path> linked;
};

// Builds an op that hands the tensor to the observer of an `Executable`.
void probe(Tensor x, size_t number);

class Executable {
 public:
  // Receives each tensor that was given to `probe`, as the run computes it.
  using Observer = std::function<void(size_t number, const pirc_tensor& value)>;

  Executable(Program program, const Machine& machine, Observer observer = {});
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  // Random ops draw the same numbers in each run. A failure is an InputError that names the sample.
  std::vector<Literal> run(const Sample& sample);

 private:
  static void print(void* executable, const char* text, const pirc_tensor* value);

  Observer observer_;
  // What the observer has thrown, which cannot pass through compiled code.
  std::exception_ptr failure_;
  std::optional<ModelLibrary> library_;
  std::unique_ptr<pirc_context, void (*)(pirc_context*)> context_;
};

}  // namespace pirc::quantizer
