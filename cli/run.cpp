// `pirc run`
#include "session.h"
#include "support/npy.h"
#include "support/text.h"

namespace pirc::cli {
namespace {

int run(const RunOptions& options) {
  NamedInputs inputs;
  for (const std::string& flag : options.execution.inputs) {
    const auto [name, file] = nameAndValue(flag);
    addInput(inputs, name, readTensorFile(file));
  }
  Session session(options.execution);
  const Span<const Tensor> outputs = session.context().run(session.arrange(inputs));

  std::vector<OutputFile> files;
  std::string summary;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    const Literal result(static_cast<DType>(output.dtype),
                         Ints(output.sizes().begin(), output.sizes().end()),
                         std::string(static_cast<const char*>(output.data), output.byteCount()));
    files.push_back({options.outputDirectory / fmt::format("{}.npy", i), formatNpy(result)});
    summary += fmt::format("{}: {} {}{}\n", files.back().path.string(),
                           inQuotes(pirc_output_info(session.model(), i)->name),
                           nameOf(result.dtype()), listText(result.shape()));
  }
  createDirectories(options.outputDirectory);
  replaceFiles(files);
  fmt::print("{}", summary);
  return 0;
}

}  // namespace

int runCommand(const RunOptions& options) {
  return withRuntimeErrors(options.execution, [&] { return run(options); });
}

}  // namespace pirc::cli
