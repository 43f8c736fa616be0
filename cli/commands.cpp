#include "commands.h"

#include "frontend/model_file.h"
#include "ir/text.h"
#include "ops/paddle/registry.h"
#include "print.h"
#include "quantize/weights_only.h"
#include "support/text.h"

namespace pirc::cli {
namespace {

template <typename Work>
int withReport(ReportFormat format, const Work& work) {
  std::optional<Progress> progress(format != ReportFormat::None);
  const auto report = work(*progress);
  progress.reset();
  for (const std::string& warning : report.warnings()) tell("warning: {}", warning);
  if (format == ReportFormat::Text) show("{}", report.text());
  if (format == ReportFormat::Json) show("{}", report.json());
  return 0;
}

}  // namespace

int compileCommand(const CompileOptions& options, const Target& target, bool quiet) {
  std::string report;
  {
    Progress progress(!quiet);
    report = compileModel(options, target, progress);
  }
  if (!quiet) show("{}", report);
  return 0;
}

int translateCommand(const ModelOptions& options) {
  OpRegistry registry;
  registerOps(registry);
  show("{}", printProgram(translateModel(options, registry)));
  return 0;
}

int gradCommand(const GradientOptions& options, const std::optional<Path>& output) {
  if (output) {
    options.model.files->writes(*output);
    if (!hasTextExtension(*output)) {
      throw UsageError(fmt::format("the output must end in .pir, but is {}", output->string()));
    }
    checkReplaceable({&*output, 1});
  }
  auto [text, unreached] = differentiateModel(options);
  if (!unreached.empty()) {
    tell("warning: no gradient reaches {}, so {} zero", join(unreached, ", ", inQuotes),
         unreached.size() == 1 ? "it is" : "they are");
  }
  if (output) {
    replaceFiles({{*output, std::move(text)}});
  } else {
    show("{}", text);
  }
  return 0;
}

int quantizeCommand(const QuantizeOptions& options, ReportFormat format) {
  return withReport(format, [&](Progress& progress) { return quantizeModel(options, progress); });
}

int quantizeWeightsCommand(const QuantizeOptions& options, int bits, ReportFormat format) {
  return withReport(format,
                    [&](Progress& progress) { return quantizeWeights(options, bits, progress); });
}

int optCommand(const OptOptions& options, const Target& target) {
  const std::vector<Pass>& passes = options.passes;
  for (const Path& dump : passDumps(passes, options.dumpDirectory)) {
    options.model.files->writes(dump);
  }
  OpRegistry registry;
  registerOps(registry);
  Program program = passes.empty() ? translateModel(options.model, registry)
                                   : analyzeModel(options.model, registry);
  const auto rewrites = [](const Pass& pass) { return pass.name != kInferShapes; };
  if (std::ranges::any_of(passes, rewrites)) checkSupported(program);
  {
    Progress progress(true);
    runPasses(program, passes, target, options.dumpDirectory, progress);
  }
  show("{}", printProgram(program));
  return 0;
}

}  // namespace pirc::cli
