#include "codegen/cpu/loop/to_llvm.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include <bit>

#include "codegen/llvm/arithmetic.h"
#include "codegen/llvm/bfloat.h"
#include "codegen/llvm/dot_product.h"
#include "codegen/llvm/lookup.h"
#include "codegen/llvm/object.h"
#include "codegen/llvm/quantize.h"
#include "codegen/llvm/transcendental.h"
#include "runtime/abi/model.h"
#include "support/error.h"
#include "support/text.h"

namespace pirc::lowering {
namespace {

using llvm::BasicBlock;
using llvm::Value;
using loop::Instruction;
using loop::Opcode;
using loop::Ref;

// The caller's buffers may lie anywhere.
constexpr llvm::Align kUnaligned;
constexpr auto kScratchAlignment = llvm::Align::Constant<kCacheLineBytes>();

class KernelLowering {
 public:
  KernelLowering(const loop::Kernel& kernel, llvm::Function& function, const InstructionSet& set,
                 Precision precision)
      : kernel_(kernel),
        function_(function),
        ir_(&function.getEntryBlock()),
        set_(set),
        precision_(precision),
        values_(kernel.instructions.size()),
        isBFloat16_(kernel.instructions.size()) {}

  void lower() {
    status_ = variable(ir_.getInt32Ty());
    ir_.CreateStore(ir_.getInt32(PIRC_OK), status_);
    lowerBlock(kernel_.body);
    ir_.CreateRet(ir_.CreateLoad(ir_.getInt32Ty(), status_));
    llvm::DominatorTree dominators(function_);
    llvm::PromoteMemToReg(variables_, dominators);
  }

 private:
  void lowerBlock(const std::vector<Ref>& block) {
    for (const Ref ref : block) {
      isBFloat16_[ref] = givesBFloat16(kernel_.instructions[ref]);
      values_[ref] = lowerInstruction(ref);
    }
  }

  // Whether the register is sure to hold bfloat16s, whatever its type, and so needs no rounding.
  bool givesBFloat16(const Instruction& instruction) const {
    using enum ScalarOp;
    const DType dtype = instruction.type.dtype;
    const Opcode opcode = instruction.opcode;
    const ScalarOp op = instruction.scalarOp;
    if (dtype == DType::BFloat16 && (opcode == Opcode::Load || op == Cast)) return true;
    if (dtype != DType::BFloat16 && dtype != DType::Float32) return false;
    if (opcode == Opcode::Constant) return instruction.immediate == 0;
    constexpr Opcode kMoves[] = {Opcode::Splat, Opcode::Pack, Opcode::Extract, Opcode::Shuffle};
    constexpr ScalarOp kChoices[] = {Cast, Select, Max, Min, Abs};
    return (contains(kMoves, opcode) || contains(kChoices, op)) &&
           std::all_of(instruction.operands.begin() + (op == Select ? 1 : 0),
                       instruction.operands.end(), [&](Ref each) { return isBFloat16_[each]; });
  }

  // The value as memory holds it in `dtype`.
  Value* stored(Ref ref, DType dtype) {
    Value* value = values_[ref];
    const DType from = kernel_.instructions[ref].type.dtype;
    if (from == dtype && isHalf(dtype) && storedBits_.contains(value)) return storedBits_[value];
    if (from != dtype) value = convert(ir_, value, from, DType::Float32);
    if (dtype != DType::BFloat16) return toStored(ir_, value, dtype);
    if (isBFloat16_[ref]) return upperHalves(ir_, value);
    // Only a program's own casts must keep a subnormal, and only at full precision.
    return precision_ == Precision::Bf16 ? roundToBFloat16(ir_, set_, value)
                                         : toStored(ir_, value, dtype);
  }

  // Remembers the bits of a 16-bit float, so that a store need not round it again.
  Value* widened(Value* bits, DType dtype) {
    Value* value = nullptr;
    if (dtype == DType::Float16 && set_.features.has(Feature::HalfConversion)) {
      Value* halves = ir_.CreateBitCast(bits, bits->getType()->getWithNewType(ir_.getHalfTy()));
      value = ir_.CreateFPExt(halves, bits->getType()->getWithNewType(ir_.getFloatTy()));
    } else {
      value = fromStored(ir_, bits, dtype);
    }
    if (isHalf(dtype) && !llvm::isa<llvm::Constant>(value)) storedBits_[value] = bits;
    return value;
  }

  llvm::Type* typeOf(loop::ValueType type) {
    return type.isPointer ? ir_.getPtrTy() : typeFor(ir_.getContext(), type.dtype, type.lanes);
  }

  BasicBlock* newBlock() { return BasicBlock::Create(ir_.getContext(), "", &function_); }

  Value* displaced(Value* pointer, int64_t bytes) {
    return bytes == 0 ? pointer : ir_.CreatePtrAdd(pointer, ir_.getInt64(bytes));
  }

  Value* lowerInstruction(Ref ref) {
    const Instruction& instruction = kernel_.instructions[ref];
    const std::vector<Value*> in =
        mapTo(instruction.operands, [&](Ref operand) { return values_[operand]; });
    switch (instruction.opcode) {
      case Opcode::Argument:
        return ir_.CreateLoad(typeOf(instruction.type),
                              displaced(function_.getArg(0), instruction.immediate * 8));
      case Opcode::FirstTask: return function_.getArg(1);
      case Opcode::EndTask: return function_.getArg(2);
      case Opcode::Constant: return constant(instruction);
      case Opcode::Apply: {
        const DType from = kernel_.instructions[instruction.operands.back()].type.dtype;
        if (instruction.scalarOp == ScalarOp::Cast) {
          const DType to = instruction.type.dtype;
          return isHalf(to) ? widened(stored(instruction.operands[0], to), to)
                            : convert(ir_, in[0], from, to);
        }
        if (instruction.scalarOp == ScalarOp::Bitcast) {
          return ir_.CreateBitCast(in[0], typeOf(instruction.type));
        }
        if (instruction.scalarOp == ScalarOp::Quantize) {
          return quantize(ir_, set_, in[0], instruction.type.dtype);
        }
        if (isTranscendental(instruction.scalarOp)) {
          return transcendental(ir_, set_.features, instruction.scalarOp, in);
        }
        return apply(ir_, instruction.scalarOp, from, in);
      }
      case Opcode::Dot:
        return dotProduct(ir_, set_, typesOfDot(instruction),
                          factorsOf(instruction) == loop::Factors::SmallPairs, in[0], in[1], in[2]);
      case Opcode::MatrixDot:
        return matrixProduct(ir_, set_, typesOfDot(instruction), in[0], in[1], in[2]);
      case Opcode::Quotient: return quotient(in[0], in[1]);
      case Opcode::Within: return ir_.CreateICmpULT(in[0], in[1]);
      case Opcode::Offset:
        return ir_.CreateGEP(ir_.getIntNTy(8 * instruction.immediate), in[0], in[1]);
      case Opcode::Zeros: return zeros(instruction.immediate);
      case Opcode::Scratch: return scratch(instruction.immediate);
      case Opcode::Splat: return ir_.CreateVectorSplat(instruction.type.lanes, in[0]);
      case Opcode::Pack: return pack(instruction, in);
      case Opcode::Extract: return extract(in[0], instruction.immediate, instruction.type.lanes);
      case Opcode::Shuffle: return ir_.CreateShuffleVector(in[0], in[1], instruction.picks);
      case Opcode::Lookup: return lookup(ir_, set_, in[0], instruction.picks);
      case Opcode::Pin: return pin(in[0]);
      case Opcode::Load: return load(instruction, in);
      case Opcode::Store: return store(instruction, in);
      case Opcode::Prefetch:
        // For reading, as data. A locality of 3 means the first level.
        return ir_.CreateIntrinsic(
            llvm::Intrinsic::prefetch, {ir_.getPtrTy()},
            {in[0], ir_.getInt32(0), ir_.getInt32(4 - instruction.immediate), ir_.getInt32(1)});
      case Opcode::Require: return require(instruction, in);
      case Opcode::Variable: return variable(typeOf(instruction.type));
      case Opcode::Get: return ir_.CreateLoad(typeOf(instruction.type), in[0]);
      case Opcode::Set: return ir_.CreateStore(in[1], in[0]);
      case Opcode::Loop: return lowerLoop(ref, in[0], in[1]);
      case Opcode::If: return lowerIf(instruction, in[0]);
    }
    bug("unknown opcode");
  }

  Value* variable(llvm::Type* type) {
    BasicBlock& entry = function_.getEntryBlock();
    return variables_.emplace_back(IrBuilder(&entry, entry.begin()).CreateAlloca(type));
  }

  Value* scratch(int64_t bytes) {
    llvm::Argument* memory = function_.getArg(3);
    memory->addAttr(llvm::Attribute::NoAlias);
    memory->addAttr(llvm::Attribute::getWithAlignment(ir_.getContext(), kScratchAlignment));
    Value* start = displaced(memory, scratchUsed_);
    scratchUsed_ += static_cast<int64_t>(llvm::alignTo(bytes, kScratchAlignment));
    return start;
  }

  Value* require(const Instruction& instruction, const std::vector<Value*>& in) {
    Value* broken = ir_.CreateNot(in[0]);
    if (in.size() == 2) broken = ir_.CreateAnd(broken, maskFor(in[1], instruction.type.lanes));
    if (instruction.type.lanes > 1) broken = ir_.CreateOrReduce(broken);
    Value* before = ir_.CreateLoad(ir_.getInt32Ty(), status_);
    return ir_.CreateStore(ir_.CreateSelect(broken, ir_.getInt32(PIRC_INVALID_INPUT), before),
                           status_);
  }

  Value* constant(const Instruction& instruction) {
    llvm::Type* type = typeOf(instruction.type);
    if (!isFloat(instruction.type.dtype)) {
      return llvm::ConstantInt::getSigned(type, instruction.immediate);
    }
    return llvm::ConstantFP::get(type, std::bit_cast<double>(instruction.immediate));
  }

  static loop::Factors factorsOf(const Instruction& dot) {
    return static_cast<loop::Factors>(dot.immediate);
  }

  ContractionTypes typesOfDot(const Instruction& dot) const {
    if (factorsOf(dot) == loop::Factors::Bfloat16Bits) {
      return {DType::BFloat16, DType::BFloat16, dot.type.dtype};
    }
    const auto typeAt = [&](size_t i) { return kernel_.instructions[dot.operands[i]].type.dtype; };
    return {typeAt(1), typeAt(2), dot.type.dtype};
  }

  // It may have been hoisted out of a loop that does not run, where the divisor is 0.
  Value* quotient(Value* dividend, Value* divisor) {
    if (!llvm::isa<llvm::Constant>(divisor)) {
      divisor = ir_.CreateBinaryIntrinsic(llvm::Intrinsic::umax, divisor, ir_.getInt64(1));
    }
    return ir_.CreateUDiv(dividend, divisor);
  }

  // Not constant, so that it takes no room in the file.
  Value* zeros(int64_t bytes) {
    llvm::Type* type = llvm::ArrayType::get(ir_.getInt8Ty(), bytes);
    auto* global = new llvm::GlobalVariable(*function_.getParent(), type, false,
                                            llvm::GlobalValue::PrivateLinkage,
                                            llvm::Constant::getNullValue(type));
    global->setAlignment(llvm::Align(PIRC_WORKSPACE_ALIGNMENT));
    return global;
  }

  Value* pack(const Instruction& instruction, const std::vector<Value*>& scalars) {
    Value* vector = llvm::PoisonValue::get(typeOf(instruction.type));
    for (size_t lane = 0; lane < scalars.size(); ++lane) {
      vector = ir_.CreateInsertElement(vector, scalars[lane], lane);
    }
    return vector;
  }

  Value* extract(Value* vector, int64_t first, int lanes) {
    if (lanes == 1) return ir_.CreateExtractElement(vector, first);
    return ir_.CreateShuffleVector(vector, llvm::createSequentialMask(first, lanes, 0));
  }

  // Empty assembly, which LLVM cannot move. It takes only what fills one vector register.
  Value* pin(Value* value) {
    constexpr int kNarrowestRegisterBits = 128;
    llvm::Type* type = value->getType();
    const auto bits = static_cast<int>(type->getPrimitiveSizeInBits());
    if (!type->isVectorTy() || bits < kNarrowestRegisterBits ||
        bits > 8 * set_.vectorUnit().bytes) {
      return value;
    }
    const char* inPlace = set_.features.has(Feature::Neon) ? "=w,0" : "=v,0";
    auto* signature = llvm::FunctionType::get(type, {type}, false);
    return ir_.CreateCall(llvm::InlineAsm::get(signature, "", inPlace, true), {value});
  }

  // The lanes of a partial access that is better done as a shorter vector than under a mask.
  std::optional<int> shortLength(Value* count) const {
    const auto* known = llvm::dyn_cast<llvm::ConstantInt>(count);
    if (known == nullptr || (set_.vectorUnit().hasMasks && !known->getValue().isPowerOf2())) {
      return std::nullopt;
    }
    return static_cast<int>(known->getZExtValue());
  }

  Value* maskFor(Value* count, int lanes) {
    Value* numbers = ir_.CreateStepVector(llvm::FixedVectorType::get(ir_.getInt32Ty(), lanes));
    Value* limit = ir_.CreateVectorSplat(lanes, ir_.CreateTrunc(count, ir_.getInt32Ty()));
    return ir_.CreateICmpSLT(numbers, limit);
  }

  Value* load(const Instruction& instruction, const std::vector<Value*>& in) {
    llvm::Type* type = typeOf({storedAs(instruction.type.dtype), instruction.type.lanes});
    Value* address = displaced(in[0], instruction.immediate);
    Value* value = nullptr;
    if (in.size() == 1) {
      value = ir_.CreateAlignedLoad(type, address, kUnaligned);
    } else if (const std::optional<int> length = shortLength(in[1])) {
      auto* shortType = llvm::FixedVectorType::get(type->getScalarType(), *length);
      llvm::SmallVector<int> picks(instruction.type.lanes, *length);
      std::iota(picks.begin(), picks.begin() + *length, 0);
      value = ir_.CreateShuffleVector(ir_.CreateAlignedLoad(shortType, address, kUnaligned),
                                      llvm::Constant::getNullValue(shortType), picks);
    } else {
      value =
          ir_.CreateMaskedLoad(type, address, kUnaligned, maskFor(in[1], instruction.type.lanes),
                               llvm::Constant::getNullValue(type));
    }
    if (instruction.type.dtype != DType::BFloat16) return widened(value, instruction.type.dtype);
    Value* floats = widenLoadedBFloat16(ir_, set_, value);
    storedBits_[floats] = value;
    return floats;
  }

  Value* store(const Instruction& instruction, const std::vector<Value*>& in) {
    Value* value = stored(instruction.operands[0], instruction.type.dtype);
    Value* address = displaced(in[1], instruction.immediate);
    if (in.size() == 2) return ir_.CreateAlignedStore(value, address, kUnaligned);
    if (const std::optional<int> length = shortLength(in[2])) {
      return ir_.CreateAlignedStore(extract(value, 0, *length), address, kUnaligned);
    }
    return ir_.CreateMaskedStore(value, address, kUnaligned,
                                 maskFor(in[2], instruction.type.lanes));
  }

  // Left to guess, LLVM takes the deepest loop for the hottest, and spills a tile's sums for it.
  llvm::MDNode* likelyTripCount(Value* begin, Value* end, int64_t step) {
    constexpr int64_t kGuessedTripCount = 4;
    constexpr int64_t kLargeTripCount = 1024;
    const auto* first = llvm::dyn_cast<llvm::ConstantInt>(begin);
    const auto* limit = llvm::dyn_cast<llvm::ConstantInt>(end);
    const int64_t tripCount = first != nullptr && limit != nullptr
                                  ? (limit->getSExtValue() - first->getSExtValue()) / step
                                  : kGuessedTripCount;
    return llvm::MDBuilder(ir_.getContext())
        .createBranchWeights(std::clamp<int64_t>(tripCount - 1, 1, kLargeTripCount), 1);
  }

  // Tested at its end, and once before its start unless the bounds are constant.
  Value* lowerLoop(Ref ref, Value* begin, Value* end) {
    const Instruction& instruction = kernel_.instructions[ref];
    BasicBlock* before = ir_.GetInsertBlock();
    Value* runs = ir_.CreateICmpSLT(begin, end);
    BasicBlock* body = newBlock();
    ir_.SetInsertPoint(body);
    llvm::PHINode* counter = ir_.CreatePHI(ir_.getInt64Ty(), 2);
    values_[ref] = counter;
    lowerBlock(instruction.body);
    Value* next = ir_.CreateNSWAdd(counter, ir_.getInt64(instruction.immediate));
    counter->addIncoming(begin, before);
    counter->addIncoming(next, ir_.GetInsertBlock());
    BasicBlock* after = newBlock();
    const bool endsExactly = instruction.immediate == 1;
    ir_.CreateCondBr(endsExactly ? ir_.CreateICmpNE(next, end) : ir_.CreateICmpSLT(next, end), body,
                     after, likelyTripCount(begin, end, instruction.immediate));
    ir_.SetInsertPoint(before);
    if (runs == ir_.getTrue()) {
      ir_.CreateBr(body);
    } else {
      ir_.CreateCondBr(runs, body, after);
    }
    ir_.SetInsertPoint(after);
    return counter;
  }

  Value* lowerIf(const Instruction& instruction, Value* condition) {
    BasicBlock* then = newBlock();
    BasicBlock* otherwise = newBlock();
    BasicBlock* after = newBlock();
    Value* branch = ir_.CreateCondBr(condition, then, otherwise);
    for (const auto& [block, body] :
         {std::pair(then, &instruction.body), {otherwise, &instruction.otherwise}}) {
      ir_.SetInsertPoint(block);
      lowerBlock(*body);
      ir_.CreateBr(after);
    }
    ir_.SetInsertPoint(after);
    return branch;
  }

  const loop::Kernel& kernel_;
  llvm::Function& function_;
  IrBuilder ir_;
  const InstructionSet& set_;
  Precision precision_;
  std::vector<Value*> values_;
  std::vector<bool> isBFloat16_;
  llvm::DenseMap<const Value*, Value*> storedBits_;
  std::vector<llvm::AllocaInst*> variables_;
  Value* status_ = nullptr;
  int64_t scratchUsed_ = 0;
};

}  // namespace

int64_t scratchBytesOf(const loop::Kernel& kernel) {
  uint64_t bytes = 0;
  for (const Instruction& instruction : kernel.instructions) {
    if (instruction.opcode == Opcode::Scratch) {
      bytes += llvm::alignTo(instruction.immediate, kScratchAlignment);
    }
  }
  return static_cast<int64_t>(bytes);
}

std::string compileKernels(std::span<const NamedKernel> kernels, const Target& target,
                           const InstructionSet& instructionSet, const std::optional<Path>& dump) {
  ObjectBuilder object(target.platform, &instructionSet);
  for (const NamedKernel& kernel : kernels) {
    llvm::Function* function = object.define(kernel.symbol, object.kernelType());
    KernelLowering(kernel.code, *function, instructionSet, target.precision).lower();
  }
  return object.compile(dump);
}

}  // namespace pirc::lowering
