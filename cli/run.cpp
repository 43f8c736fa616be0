// `pirc run`
#include "driver/intermediates.h"
#include "print.h"
#include "session.h"
#include "support/npy.h"
#include "support/text.h"

namespace pirc::cli {
namespace {

struct NamedResult {
  std::string name;
  Literal tensor;

  std::string typeText() const {
    return fmt::format("{}{}", nameOf(tensor.dtype()), listText(tensor.shape()));
  }
};

std::vector<NamedResult> resultsOf(const ExecutionOptions& options, const NamedInputs& inputs) {
  Session session(options);
  std::vector<NamedResult> results;
  for (const Tensor& output : session.context().run(session.arrange(inputs))) {
    results.push_back({pirc_output_info(session.model(), results.size())->name, literalOf(output)});
  }
  return results;
}

// Numbered, so that the files sort in the program's order and no two names meet.
std::string valueFileName(size_t number, std::string_view name) {
  constexpr size_t kLongest = 100;
  std::string stem(name.substr(0, kLongest));
  const auto isOdd = [](unsigned char c) { return std::isalnum(c) == 0 && c != '.'; };
  std::ranges::replace_if(stem, isOdd, '_');
  return fmt::format("{:04}-{}.npy", number, stem);
}

// Making a value an output keeps it from being fused away, so this compiles the model anew.
void addValueFiles(std::vector<OutputFile>& files, const Path& folder, ExecutionOptions options,
                   const NamedInputs& inputs) {
  const auto values = intermediatesOf(options.compile.model);
  options.compile.lowering.argmaxOutputs.clear();
  options.compile.model.outputs = mapTo(values, [](const auto& value) { return value.name; });
  const std::vector<NamedResult> results = resultsOf(options, inputs);
  std::string table = "file\tvalue\top\ttype\n";
  for (size_t i = 0; i < values.size(); ++i) {
    const auto& [name, op] = values[i];
    const std::string file = valueFileName(i, name);
    files.push_back({folder / file, formatNpy(results[i].tensor)});
    table += fmt::format("{}\t{}\t{}\t{}\n", file, inQuotes(name), op, results[i].typeText());
  }
  files.push_back({folder / "values.tsv", table});
}

int run(const RunOptions& options) {
  if (options.valuesDirectory && isLibrary(options.execution.compile.model.model)) {
    throw UsageError("--dump-values needs the model itself, not a compiled library");
  }
  NamedInputs inputs;
  for (const std::string& flag : options.execution.inputs) {
    const auto [name, file] = nameAndValue(flag);
    addInput(inputs, name, readTensorFile(file));
  }

  std::vector<OutputFile> files;
  std::string summary;
  for (const NamedResult& result : resultsOf(options.execution, inputs)) {
    const Path file = options.outputDirectory / fmt::format("{}.npy", files.size());
    files.push_back({file, formatNpy(result.tensor)});
    summary += fmt::format("{}: {} {}\n", file.string(), inQuotes(result.name), result.typeText());
  }
  if (options.valuesDirectory) {
    const size_t outputCount = files.size();
    addValueFiles(files, *options.valuesDirectory, options.execution, inputs);
    summary += fmt::format("{}: {}\n", files.back().path.string(),
                           counted(files.size() - outputCount - 1, "value"));
    createDirectories(*options.valuesDirectory);
  }
  createDirectories(options.outputDirectory);
  replaceFiles(files);
  show("{}", summary);
  return 0;
}

}  // namespace

int runCommand(const RunOptions& options) {
  return withRuntimeErrors(options.execution, [&] { return run(options); });
}

}  // namespace pirc::cli
