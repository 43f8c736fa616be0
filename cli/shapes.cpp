#include "commands.h"
#include "ops/registry.h"
#include "shapes/forms.h"

namespace pirc::cli {

int shapesCommand(const ShapesOptions& options) {
  OpRegistry registry;
  registerOps(registry);
  const Program program = analyzeModel(options.model, registry);
  const ShapeDump dump = dumpShapes(program);
  fmt::print("{}", options.format == "json" ? formatAsJson(dump) : formatAsText(dump));
  return 0;
}

}  // namespace pirc::cli
