// A program that is compiled for this machine, and run in this process.
#pragma once

#include <pirc/runtime.h>

#include <exception>
#include <functional>
#include <optional>

#include "ir/program.h"
#include "loader/library.h"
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

class Executable {
 public:
  // Receives what a `print` op says, and its operand.
  using Printer = std::function<void(std::string_view text, const pirc_tensor& value)>;

  Executable(Program program, const Machine& machine, Printer printer = {});
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  // Random ops draw the same numbers in each run. A failure is an InputError that names the sample.
  std::vector<Literal> run(const Sample& sample);

 private:
  static void print(void* executable, const char* text, const pirc_tensor* value);

  Printer printer_;
  // What the printer has thrown, which cannot pass through compiled code.
  std::exception_ptr failure_;
  std::optional<ModelLibrary> library_;
  std::unique_ptr<pirc_context, void (*)(pirc_context*)> context_;
};

}  // namespace pirc::quantizer
