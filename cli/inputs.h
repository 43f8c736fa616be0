// The tensors that `--input` gives.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "support/conversion.h"
#include "support/file_roles.h"

namespace pirc::cli {

using NamedInputs = std::map<std::string, Literal>;

// Splits the value of a flag such as `--input x=image.npy`.
std::pair<std::string, std::string> nameAndValue(const std::string& flag);
Literal readTensorFile(const Path& file, FileRoles& files);
// A UsageError if that input is already there.
void addInput(NamedInputs& inputs, const std::string& name, Literal tensor);

}  // namespace pirc::cli
