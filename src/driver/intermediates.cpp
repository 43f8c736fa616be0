#include "driver/intermediates.h"

#include "driver/pipeline.h"
#include "ops/builtin.h"
#include "ops/registry.h"
#include "support/text.h"

namespace pirc {

Values intermediateValues(const Program& program) {
  Values found;
  for (const Operation& op : program.body()) {
    for (Value* value : op.results()) {
      if (op.is(kParameterOp) || !value->type.isTensor() || value->users().empty()) continue;
      if (!value->name.empty()) found.push_back(value);
    }
  }
  return found;
}

std::vector<Intermediate> intermediatesOf(const ModelOptions& model) {
  OpRegistry registry;
  registerOps(registry);
  const Program program = analyzeModel(model, registry);
  return mapTo(intermediateValues(program), [](const Value* value) {
    return Intermediate{value->name, value->definingOp()->location.opType};
  });
}

}  // namespace pirc
