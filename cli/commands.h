// The commands, as plain functions. Only main.cpp knows how their flags are spelled.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driver/compile.h"
#include "driver/differentiate.h"
#include "quantize/quantize.h"

namespace pirc::cli {

// Each returns its exit status, or throws one of the errors of support/error.h.

int compileCommand(const CompileOptions& options, const Target& target, bool quiet);

enum class ShapesFormat { Text, Json, Dot, Html };

struct ShapesOptions {
  ModelOptions model;
  ShapesFormat format = ShapesFormat::Text;
  // A stored dump to compare with.
  std::optional<Path> check;
  bool interfaceOnly = false;
  // The name of a value.
  std::optional<std::string> explain;
};
int shapesCommand(const ShapesOptions& options);
// For a folder with a program for each rank.
int rankShapesCommand(const ShapesOptions& options);

int translateCommand(const ModelOptions& options);

// With no `output`, it prints the program.
int gradCommand(const GradientOptions& options, const std::optional<Path>& output);

enum class ReportFormat { Text, Json, None };
int quantizeCommand(const QuantizeOptions& options, ReportFormat format);
int quantizeWeightsCommand(const QuantizeOptions& options, int bits, ReportFormat format);

struct OptOptions {
  ModelOptions model;
  std::vector<Pass> passes;
  std::optional<Path> dumpDirectory;
};
int optCommand(const OptOptions& options, const Target& target);

struct OpsOptions {
  // With no model, the command lists the supported ops.
  ModelOptions model;
  bool json = false;
};
int opsCommand(const OpsOptions& options);

}  // namespace pirc::cli
