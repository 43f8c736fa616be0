#include "codegen/host/run_frame.h"

#include "support/text.h"

namespace pirc::lowering {

using llvm::BasicBlock;

Llvm at(IrBuilder& ir, Llvm base, size_t bytes) {
  return ir.CreatePtrAdd(base, ir.getInt64(bytes));
}

Llvm pointerAt(IrBuilder& ir, Llvm base, size_t bytes) {
  return ir.CreateLoad(ir.getPtrTy(), at(ir, base, bytes));
}

namespace {

Llvm callFrame(IrBuilder& ir, Llvm frame, uint64_t offset, llvm::Type* result,
               std::vector<Llvm> arguments) {
  arguments.insert(arguments.begin(), frame);
  const auto types = mapTo(arguments, std::mem_fn(&llvm::Value::getType));
  return ir.CreateCall(llvm::FunctionType::get(result, types, false), pointerAt(ir, frame, offset),
                       arguments);
}

}  // namespace

RunFrame::RunFrame(const AbiLayout& abi, const HostProgram& host, llvm::Function& function,
                   size_t mostArguments)
    : abi_(abi),
      host_(host),
      function_(function),
      frame_(function.getArg(0)),
      ir_(&function.getEntryBlock()),
      sizes_(host, SizeEmitter::EntryPoint::Run, ir_, field(&pirc_frame::symbols),
             EarlyExit([frame = frame_, reject = abi.offsetOf(&pirc_frame::reject)](IrBuilder& ir,
                                                                                    Llvm rule) {
               return callFrame(ir, frame, reject, ir.getInt32Ty(), {rule});
             })),
      arguments_(words(std::max<size_t>(mostArguments, PIRC_MAX_RANK))),
      receiver_(words(1)),
      held_(host.assignment.buffers.size()),
      offsets_(sizes_.workspaceOffsets()) {}

const Buffer& RunFrame::buffer(size_t index) const { return host_.assignment.buffers[index]; }
BasicBlock* RunFrame::newBlock() { return BasicBlock::Create(ir_.getContext(), "", &function_); }
Llvm RunFrame::placeOf(Llvm base, AbiField member) { return at(ir_, base, abi_.offsetOf(member)); }
Llvm RunFrame::pointerIn(Llvm base, AbiField member) {
  return pointerAt(ir_, base, abi_.offsetOf(member));
}
Llvm RunFrame::field(AbiField member) { return pointerIn(frame_, member); }

Llvm RunFrame::words(size_t count) {
  BasicBlock& entry = function_.getEntryBlock();
  return IrBuilder(&entry, entry.begin()).CreateAlloca(ir_.getInt64Ty(), ir_.getInt64(count));
}

void RunFrame::callUnchecked(AbiField member, std::vector<Llvm> arguments) {
  callFrame(ir_, frame_, abi_.offsetOf(member), ir_.getVoidTy(), std::move(arguments));
}

void RunFrame::failIf(Llvm condition, Llvm status) { failure_.takeIf(ir_, condition, status); }

void RunFrame::callChecked(AbiField member, std::vector<Llvm> arguments) {
  Llvm status =
      callFrame(ir_, frame_, abi_.offsetOf(member), ir_.getInt32Ty(), std::move(arguments));
  failIf(ir_.CreateICmpNE(status, ir_.getInt32(PIRC_OK)), status);
}

void RunFrame::when(Llvm condition, const std::function<void()>& emit) {
  BasicBlock* inside = newBlock();
  BasicBlock* after = newBlock();
  ir_.CreateCondBr(condition, inside, after);
  ir_.SetInsertPoint(inside);
  sizes_.scoped(emit);
  ir_.CreateBr(after);
  ir_.SetInsertPoint(after);
}

Llvm RunFrame::obtain(AbiField member, std::vector<Llvm> arguments) {
  arguments.push_back(receiver_);
  callChecked(member, std::move(arguments));
  return pointerAt(ir_, receiver_, 0);
}

Llvm RunFrame::asArray(const Dims& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    ir_.CreateStore(sizes_.size(shape[axis]), at(ir_, arguments_, axis * sizeof(int64_t)));
  }
  return arguments_;
}

Llvm RunFrame::placeOutput(int64_t index) {
  return obtain(&pirc_frame::place_output,
                {ir_.getInt64(index), asArray(host_.program.outputs()[index]->type.shape)});
}

Llvm RunFrame::startOf(const View& view) {
  const Buffer& info = buffer(view.buffer);
  Llvm& held = held_[view.buffer];
  if (held != nullptr) return held;
  const auto entry = [&](AbiField array) {
    return pointerAt(ir_, field(array), info.place * abi_.pointerBytes());
  };
  switch (info.kind) {
    case Buffer::Kind::Input: return entry(&pirc_frame::inputs);
    case Buffer::Kind::Weight: return at(ir_, field(&pirc_frame::weights), info.place);
    case Buffer::Kind::Output: {
      const Dims& shape = host_.program.outputs()[info.place]->type.shape;
      if (!KnownSizes(host_.program.shapes).hasAll(shape)) return held = placeOutput(info.place);
      return entry(&pirc_frame::outputs);
    }
    case Buffer::Kind::State:
    case Buffer::Kind::Cache: return pointerAt(ir_, cellOf(view.buffer), 0);
    case Buffer::Kind::Generator: return field(&pirc_frame::generator);
    case Buffer::Kind::Scratch:
    case Buffer::Kind::Borrowed: break;
  }
  if (!host_.memoryPlan) {
    return held = obtain(&pirc_frame::acquire,
                         {sizes_.size(info.bytes), ir_.getInt64(sizeOf(view.dtype))});
  }
  if (info.kind == Buffer::Kind::Borrowed) {
    return held = obtain(&pirc_frame::borrow, {sizes_.size(info.bytes)});
  }
  return ir_.CreatePtrAdd(field(&pirc_frame::workspace), offsets_[view.buffer]);
}

Llvm RunFrame::addressOf(const View& view) {
  Llvm start = startOf(view);
  const auto elementBytes = static_cast<int64_t>(sizeOf(view.dtype));
  return ir_.CreatePtrAdd(start, sizes_.size(view.offset * elementBytes));
}

void RunFrame::release(size_t index) {
  const Buffer& info = buffer(index);
  if (info.kind == Buffer::Kind::Cache) {
    return callUnchecked(&pirc_frame::give_back, {pointerAt(ir_, cellOf(index), 0)});
  }
  if (held_[index] == nullptr || info.escapes || info.kind == Buffer::Kind::Output) return;
  const AbiField member = host_.memoryPlan ? &pirc_frame::give_back : &pirc_frame::release;
  callUnchecked(member, {held_[index]});
}

Llvm RunFrame::stateValue(int64_t slot) {
  return at(ir_, field(&pirc_frame::state), slot * abi_.sizeOf<pirc_tensor>());
}

Llvm RunFrame::cellOf(size_t index) {
  const Buffer& info = buffer(index);
  if (info.kind == Buffer::Kind::State) {
    return placeOf(stateValue(info.place), &pirc_tensor::data);
  }
  Llvm& cell = cells_[index];
  return cell != nullptr ? cell : cell = words(1);
}

Llvm RunFrame::load(const View& scalar, llvm::Type* type) {
  Llvm place = addressOf(scalar);
  if (host_.device) {
    callChecked(&pirc_frame::fetch, {receiver_, place, ir_.getInt64(sizeOf(scalar.dtype))});
    place = receiver_;
  }
  return ir_.CreateAlignedLoad(type, place, llvm::Align(1));
}

}  // namespace pirc::lowering
