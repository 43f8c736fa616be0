#include "plan/buffers.h"

#include "analysis/index_maps.h"
#include "analysis/known_sizes.h"
#include "ops/builtin.h"
#include "ops/cache.h"
#include "ops/control_flow.h"
#include "ops/external.h"
#include "ops/layout.h"
#include "ops/prim.h"
#include "ops/state.h"
#include "support/text.h"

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
    int64_t position = 0;
    for (const StateSlot& slot : stateOf(program_)) {
      for (const Value* initial : slot.read->operands()) {
        if (definedBy(initial, prim::kConstant) == nullptr) {
          fail("{}: state must start from a constant", program_.describe(*slot.read));
        }
        viewOf(initial);
      }
      addBuffer(slot.read->result(), Buffer::Kind::State, position++);
    }
    assignWithin(program_.body());
    return std::move(result_);
  }

 private:
  // A branch or loop that is being assigned, and the buffers from outside that it uses.
  struct EnclosingOp {
    const Operation* op;
    std::vector<int> uses;
  };

  static const Value* sourceOf(const Value* value) {
    while (value->definingOp() != nullptr && isAlias(*value->definingOp())) {
      value = value->definingOp()->operand(0);
    }
    return value;
  }

  void assignWithin(const Block& block) {
    for (const Operation& op : block) {
      const bool launches = op.is(kKernelOp) || op.is(prim::kCall) || isExternal(op);
      if (!launches && !op.is(prim::kSize) && !op.is(kYieldOp) && !op.is(kWriteStateOp) &&
          !isControlFlow(op) && !isCacheOp(op)) {
        continue;
      }
      ++time_;
      if (isCacheOp(op)) {
        const int store = viewOf(op.result()).buffer;
        result_.buffers[store].growingAxis = CacheSpec::of(op).axis;
        touch(store, op);
        continue;
      }
      for (const Value* operand : op.operands()) touch(viewOf(operand).buffer, op);
      if (launches) {
        for (const Value* result : op.results()) {
          touch(viewOf(result).buffer, op);
          noteWriter(viewOf(result).buffer, op);
        }
        result_.kernels.push_back(&op);
        result_.lifetimes.push_back({.kind = Buffer::Kind::Scratch,
                                     .firstUse = time_,
                                     .lastUse = time_,
                                     .lastUser = &op,
                                     .depth = enclosingOps_.size()});
      }
      if (op.is(kYieldOp)) markEscaping(forwardedOperands(op, *enclosingOps_.back().op), op);
      if (op.is(kWriteStateOp)) markEscaping(op.operands(), op);
      if (isControlFlow(op)) assignRegions(op);
    }
  }

  void assignRegions(const Operation& op) {
    markEscaping(forwardedOperands(op, op), op);
    enclosingOps_.push_back({&op});
    for (const Region& region : op.regions) {
      for (const Block& block : region) {
        for (size_t i = 0; i < block.arguments().size(); ++i) {
          addPassedOn(block.arguments()[i], forwardedOperands(op, op)[i]);
        }
        assignWithin(block);
      }
    }
    const std::vector<int> uses = std::move(enclosingOps_.back().uses);
    enclosingOps_.pop_back();
    for (const int buffer : uses) touch(buffer, op);
    for (size_t i = 0; i < op.results().size(); ++i) {
      const Operation& yield = op.regions.front().front().back();
      touch(addPassedOn(op.result(i), forwardedOperands(yield, op)[i]).buffer, op);
    }
  }

  // An argument of a loop, or a result of a loop or a branch, that gets its value from `source`.
  const View& addPassedOn(const Value* value, const Value* source) {
    if (definedBy(source, kCloseCacheOp) == nullptr) {
      return addBuffer(value, Buffer::Kind::Borrowed);
    }
    return result_.views[value] = View(viewOf(source));
  }

  void markEscaping(std::span<Value* const> values, const Operation& op) {
    for (const Value* value : values) {
      const int index = viewOf(value).buffer;
      Buffer& buffer = result_.buffers[index];
      if (buffer.growingAxis) continue;
      if (buffer.kind != Buffer::Kind::State) buffer.kind = Buffer::Kind::Borrowed;
      buffer.escapes = true;
      noteWriter(index, op);
    }
  }

  void noteWriter(int index, const Operation& op) {
    Buffer& buffer = result_.buffers[index];
    if (buffer.kind == Buffer::Kind::State && buffer.firstWriter == nullptr &&
        !buffer.growingAxis) {
      buffer.firstWriter = &op;
    }
  }

  void touch(int index, const Operation& user) {
    Buffer& buffer = result_.buffers[index];
    if (buffer.firstUse < 0) buffer.firstUse = time_;
    if (buffer.depth < enclosingOps_.size()) return enclosingOps_.back().uses.push_back(index);
    buffer.lastUse = time_;
    buffer.lastUser = &user;
  }

  const View& addBuffer(const Value* value, Buffer::Kind kind, int64_t place = 0) {
    const auto elementBytes = static_cast<int64_t>(sizeOf(value->type.dtype));
    result_.buffers.push_back({.kind = kind,
                               .place = place,
                               .bytes = value->type.count() * elementBytes,
                               .depth = enclosingOps_.size()});
    return result_.views[value] = {static_cast<int>(result_.buffers.size()) - 1, value->type.dtype,
                                   0, value->type.strides(), value->type.axisOrder()};
  }

  const View& viewOf(const Value* value) {
    if (const auto known = result_.views.find(value); known != result_.views.end()) {
      return known->second;
    }
    const Operation& op = *value->definingOp();
    if (op.is(prim::kConstant)) return addWeight(value, prim::constantValue(op));
    if (op.is(prim::kGenerator)) return addBuffer(value, Buffer::Kind::Generator);
    if (op.is(kUnreadOp)) {
      const View& view = addBuffer(value, Buffer::Kind::Borrowed);
      result_.buffers.back().bytes = 0;
      return view;
    }
    if (op.is(kCreateCacheOp)) return addBuffer(value, Buffer::Kind::Cache);
    if (const Value* shared = isAlias(op) || isCacheOp(op) ? op.operand(0) : updatedOperand(op)) {
      const View& source = viewOf(shared);
      return result_.views[value] = {source.buffer, source.dtype, source.offset,
                                     value->type.strides(), value->type.axisOrder()};
    }
    if (op.is(prim::kSlice) || op.is(prim::kBroadcast)) return addStridedView(value);
    invariant(op.is(kKernelOp) || op.is(prim::kConcat) || op.is(prim::kCall) || isExternal(op),
              "an op is outside every kernel");
    const Operation* user = value->soleUser();
    if (user == nullptr || !user->is(prim::kConcat)) {
      const bool isPlanned = KnownSizes(program_.shapes).hasAll(value->type.shape);
      return addBuffer(value, isPlanned ? Buffer::Kind::Scratch : Buffer::Kind::Borrowed);
    }
    View part = viewOf(user->result());
    const int64_t axis = prim::axisOf(*user);
    for (size_t i = 0; user->operand(i) != value; ++i) {
      part.offset = part.offset + user->operand(i)->type.shape[axis] * part.strides[axis];
    }
    return result_.views[value] = part;
  }

  const View& addStridedView(const Value* value) {
    const Dims index = symbolicIndex(value->type.shape);
    const Element source = Element{value, index}.beforeMap().value();
    View view = viewOf(source.tensor);
    const DimExpr offset = source.offset(view.strides);
    view.strides =
        mapTo(index, [&](DimExpr axis) { return strideIn(offset, axis, index).value(); });
    view.offset = view.offset + offset - Element{value, index}.offset(view.strides);
    view.order = value->type.axisOrder();
    return result_.views[value] = view;
  }

  const View& addWeight(const Value* value, const Literal& contents) {
    Rope& weights = result_.weights;
    weights += std::string(-weights.size() % kBufferAlignment, '\0');
    const auto offset = static_cast<int64_t>(weights.size());
    weights += contents.sharedBytes();
    return addBuffer(value, Buffer::Kind::Weight, offset);
  }

  const Program& program_;
  BufferAssignment result_;
  int time_ = -1;
  std::vector<EnclosingOp> enclosingOps_;
};

}  // namespace

int BufferAssignment::addTemporary(const Program& program, size_t kernel, DimExpr bytes) {
  Buffer& buffer = buffers.emplace_back(lifetimes[kernel]);
  buffer.bytes = bytes;
  if (!KnownSizes(program.shapes).has(bytes)) buffer.kind = Buffer::Kind::Borrowed;
  return static_cast<int>(buffers.size()) - 1;
}

BufferAssignment assignBuffers(const Program& program) { return Assigner(program).assign(); }

}  // namespace pirc
