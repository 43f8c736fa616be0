#include "driver/intermediates.h"

#include "driver/pipeline.h"
#include "ops/builtin.h"
#include "ops/registry.h"

namespace pirc {

std::vector<Intermediate> intermediatesOf(const ModelOptions& model) {
  OpRegistry registry;
  registerOps(registry);
  const Program program = analyzeModel(model, registry);
  std::vector<Intermediate> found;
  for (const Operation& op : program.body()) {
    for (const Value* value : op.results()) {
      if (op.is(kParameterOp) || !value->type.isTensor() || value->users().empty()) continue;
      if (!value->name.empty()) found.push_back({value->name, op.location.opType});
    }
  }
  return found;
}

}  // namespace pirc
