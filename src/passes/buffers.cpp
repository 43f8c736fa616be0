#include "passes/buffers.h"

#include "ops/builtin.h"
#include "ops/prim.h"
#include "passes/layout.h"

namespace pirc {
namespace {

class Assigner {
 public:
  explicit Assigner(const Program& program) : program_(program) {}

  BufferAssignment assign() {
    for (size_t i = 0; i < program_.inputs().size(); ++i) {
      addBuffer(program_.inputs()[i], Buffer::Kind::Input, static_cast<int64_t>(i));
    }
    for (size_t i = 0; i < program_.outputs().size(); ++i) {
      addBuffer(sourceOf(program_.outputs()[i]), Buffer::Kind::Output, static_cast<int64_t>(i));
    }
    for (const Operation& op : program_.body()) {
      if (!op.is(kKernelOp)) continue;
      for (const Value* operand : op.operands()) touch(operand);
      touch(op.result());
      result_.kernels.push_back(&op);
    }
    return std::move(result_);
  }

 private:
  static const Value* sourceOf(const Value* value) {
    while (value->definingOp() != nullptr && isAlias(*value->definingOp())) {
      value = value->definingOp()->operand(0);
    }
    return value;
  }

  void touch(const Value* value) {
    Buffer& buffer = result_.buffers[viewOf(value).buffer];
    buffer.lastUse = static_cast<int>(result_.kernels.size());
    if (buffer.firstUse < 0) buffer.firstUse = buffer.lastUse;
  }

  const View& addBuffer(const Value* value, Buffer::Kind kind, int64_t place) {
    const auto elementBytes = static_cast<int64_t>(sizeOf(value->type.dtype));
    result_.buffers.push_back({kind, place, value->type.count() * elementBytes});
    return result_.views[value] = {static_cast<int>(result_.buffers.size()) - 1, value->type.dtype,
                                   0, value->type.strides(), value->type.axisOrder()};
  }

  const View& viewOf(const Value* value) {
    if (const auto known = result_.views.find(value); known != result_.views.end()) {
      return known->second;
    }
    const Operation& op = *value->definingOp();
    if (op.is(prim::kConstant)) return addWeight(value, op.attr("value").asLiteral());
    if (isAlias(op)) {
      const View& source = viewOf(op.operand(0));
      return result_.views[value] = {source.buffer, source.dtype, source.offset,
                                     value->type.strides(), value->type.axisOrder()};
    }
    invariant(op.is(kKernelOp) || op.is(prim::kConcat), "an op is outside every kernel");
    const Operation* user = value->soleUser();
    if (user == nullptr || !user->is(prim::kConcat))
      return addBuffer(value, Buffer::Kind::Scratch, 0);
    View part = viewOf(user->result());
    const int64_t axis = user->attr("axis").asInt();
    for (size_t i = 0; user->operand(i) != value; ++i) {
      part.offset = part.offset + user->operand(i)->type.shape[axis] * part.strides[axis];
    }
    return result_.views[value] = part;
  }

  const View& addWeight(const Value* value, const Literal& contents) {
    std::string& weights = result_.weights;
    weights.append(-weights.size() % kBufferAlignment, '\0');
    const int64_t offset = std::ssize(weights);
    weights += contents.bytes();
    return addBuffer(value, Buffer::Kind::Weight, offset);
  }

  const Program& program_;
  BufferAssignment result_;
};

}  // namespace

BufferAssignment assignBuffers(const Program& program) { return Assigner(program).assign(); }

}  // namespace pirc
