#include "ops/kernel.h"

#include "ops/builtin.h"
#include "ops/prim.h"
#include "target/caches.h"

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

const Value* updatedOperand(const Operation& kernel) {
  if (kernel.is(prim::kCall) && definedBy(kernel.operand(0), prim::kGenerator) != nullptr) {
    return kernel.operand(0);
  }
  if (!kernel.is(kKernelOp)) return nullptr;
  if (const auto position = inPlaceOperand(kernel)) return kernel.operand(*position);
  const Block& body = kernelBody(kernel);
  const Operation& root = *body.back().operand(0)->definingOp();
  if (!prim::isUpdate(root)) return nullptr;
  return kernel.operand(operandPosition(kernel, root.operand(0)).value());
}

std::optional<int> operandPosition(const Operation& kernel, const Value* value) {
  const Values& arguments = kernelBody(kernel).arguments();
  const auto found = std::ranges::find(arguments, value);
  if (found == arguments.end()) return std::nullopt;
  return static_cast<int>(found - arguments.begin());
}

int64_t chainedPixelStride(const Type& image) {
  // For narrower elements, it is as many as for float32: their vectors seldom have more lanes.
  const auto line =
      kCacheLineBytes / static_cast<int64_t>(std::max(sizeOf(image.dtype), sizeof(float)));
  return *(ceilDiv(image.shape[1], line) * line).constant();
}

}  // namespace pirc
