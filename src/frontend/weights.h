// Paddle's weights files. They hold no names, so they are checked against the program.
#pragma once

#include <map>
#include <optional>

#include "ir/program.h"
#include "support/files.h"

namespace pirc {

struct Parameter {
  Type type;
  // If the program overwrites it, the file's sizes count, and not these.
  bool isOverwritten = false;
  // Whether the file may hold it as int8 or int16, although it is declared a float.
  bool mayHoldLevels = false;
};

// Sorted by name, which is their order in a combined file.
using Parameters = std::map<std::string, Parameter>;
using Weights = std::map<std::string, Literal>;

Parameters parametersOf(const Program& program);

// `location` is a combined file, or a folder with one file for each parameter; by default they are
// looked for beside `programFile`. What is found in a folder must pass `checkFoundFile`.
Weights readWeights(const Parameters& parameters, const Path& programFile,
                    const std::optional<Path>& location);

// The same for the contents of a combined file.
Weights parseWeights(std::string_view bytes, const Path& file, const Parameters& parameters);

// The files that `readWeights` reads, in its order.
std::vector<Path> weightsFilesOf(const Parameters& parameters, const Path& programFile,
                                 const std::optional<Path>& location);

// Before shapes are inferred: gives state the sizes with which the weights file starts it. If it
// has read the weights for that, it gives them, since a pipe cannot be read twice.
std::optional<Weights> takeInitialSizes(Program& program, const Path& programFile,
                                        const std::optional<Path>& location);

// Replaces the parameters by constants.
void bindWeights(Program& program, const Weights& weights);

}  // namespace pirc
