#include "passes/kernel_op.h"

#include "ops/builtin.h"

namespace pirc {

Operation& makeKernel(Program& program, Operation& next, const Values& inputs,
                      std::span<const Operation* const> members, const Location& location) {
  const Value* result = members.back()->result();
  Operation& kernel = next.block().insert(
      {&program.registry().at(kKernelOp), inputs, {}, {result->type}, location}, &next);
  Block& body = kernel.regions.emplace_back().emplace_back();
  ValueMap mapping;
  for (Value* input : inputs) mapping[input] = body.addArgument(input->type);
  for (const Operation* member : members) body.clone(*member, mapping);
  body.insert({&program.registry().at(kYieldOp), {mapping.at(result)}, {}, {}, location});
  return kernel;
}

}  // namespace pirc
