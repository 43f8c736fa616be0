// A folder with a .npz file for each sample of a model's inputs.
#pragma once

#include <string>
#include <vector>

#include "support/file_roles.h"
#include "support/literal.h"

namespace pirc {

struct Sample {
  Path file;
  // In the model's order, and in its types.
  std::vector<Literal> inputs;
};

struct SampleInput {
  std::string name;
  DType dtype;
};

// By name. An InputError if there is none.
std::vector<Path> findSamples(const Path& folder, FileRoles& files);

// An InputError, which names the file, unless it has exactly these inputs, and no NaN.
Sample readSample(const Path& file, std::span<const SampleInput> inputs);

}  // namespace pirc
