#include "inputs.h"

#include "support/error.h"
#include "support/npy.h"
#include "support/text.h"

namespace pirc::cli {

std::pair<std::string, std::string> nameAndValue(const std::string& flag) {
  const size_t equals = flag.find('=');
  if (equals == std::string::npos || equals == 0 || equals + 1 == flag.size()) {
    throw UsageError(fmt::format("--input '{}': expected NAME=FILE.npy", flag));
  }
  return {flag.substr(0, equals), flag.substr(equals + 1)};
}

Literal readTensorFile(const Path& file, FileRoles& files) {
  files.reads(file);
  const std::string bytes = readFile(file);
  return withErrorContext([&] { return file.string(); }, [&] { return parseNpy(bytes); });
}

void addInput(NamedInputs& inputs, const std::string& name, Literal tensor) {
  if (!inputs.emplace(name, std::move(tensor)).second) {
    throw UsageError(fmt::format("the input {} is given twice", inQuotes(name)));
  }
}

}  // namespace pirc::cli
