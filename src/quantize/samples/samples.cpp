#include "quantize/samples/samples.h"

#include <strings.h>

#include <cmath>
#include <functional>

#include "quantize/samples/npz.h"
#include "support/conversion.h"
#include "support/limits.h"

namespace pirc {
namespace {

Literal fitted(const Literal& array, DType dtype) {
  Literal input = convertedTo(dtype, array);
  if (input.dtype() != dtype) {
    fail("it is {}, but the model takes {}", nameOf(input.dtype()), nameOf(dtype));
  }
  if (isFloat(dtype) &&
      std::ranges::any_of(input.reals(), [](double x) { return std::isnan(x); })) {
    fail("it holds a NaN");
  }
  return input;
}

std::vector<Literal> arranged(const std::map<std::string, Literal>& arrays,
                              std::span<const SampleInput> inputs) {
  const auto names = mapTo(inputs, std::mem_fn(&SampleInput::name));
  for (const auto& [name, array] : arrays) {
    if (contains(names, name)) continue;
    fail("the model has no input {}; it has {}", inQuotes(name),
         names.empty() ? "none" : join(names, ", ", inQuotes));
  }
  // It would show an error of 0.
  const auto isEmpty = [](const auto& entry) { return entry.second.count() == 0; };
  if (!arrays.empty() && std::ranges::all_of(arrays, isEmpty)) fail("it has no elements");
  return mapTo(inputs, [&](const SampleInput& input) {
    const auto found = arrays.find(input.name);
    if (found == arrays.end()) fail("the input {} is missing", inQuotes(input.name));
    return withErrorContext([&] { return "input " + inQuotes(input.name); },
                            [&] { return fitted(found->second, input.dtype); });
  });
}

bool isNpz(const Path& file) { return strcasecmp(file.extension().c_str(), ".npz") == 0; }

}  // namespace

std::vector<Path> findSamples(const Path& folder, FileRoles& files) {
  std::error_code error;
  const std::filesystem::directory_iterator entries(folder, error);
  if (error) fail("cannot read the folder of samples {}: {}", folder.string(), error.message());
  std::vector<Path> samples;
  for (const std::filesystem::directory_entry& entry : entries) {
    const Path& file = entry.path();
    // macOS leaves a hidden `._NAME.npz` beside each file that it copies.
    if (!isNpz(file) || file.filename().native().starts_with('.')) continue;
    if (!is_regular_file(file)) fail("{}: this is not a regular file", file.string());
    files.reads(file);
    samples.push_back(file);
  }
  if (samples.empty()) {
    fail("{} has no .npz file; write each sample with numpy.savez, under its inputs' names",
         folder.string());
  }
  std::ranges::sort(samples);
  return samples;
}

Sample readSample(const Path& file, std::span<const SampleInput> inputs) {
  const std::string bytes = readFileWithin(file, kMaxNpzBytes);
  return {file, withErrorContext([&] { return file.string(); },
                                 [&] { return arranged(parseNpz(bytes), inputs); })};
}

}  // namespace pirc
