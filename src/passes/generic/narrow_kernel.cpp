#include "passes/generic/narrow_kernel.h"

#include <unordered_set>

#include "ir/rewriter.h"
#include "ops/builtin.h"
#include "ops/contractions.h"
#include "ops/kernel.h"
#include "ops/prim.h"

namespace pirc {
namespace {

// Inference knows no layouts, and within a branch it may simplify sizes that must stay as they are.
Value* withShapeOf(Tensor built, const Value& model) {
  built.value()->type.shape = model.type.shape;
  built.value()->type.layout = model.type.layout;
  return built.value();
}

Value* castBefore(Program& program, Operation& next, Value* value, DType dtype) {
  Builder builder(program, next);
  return withShapeOf(prim::cast(builder(value), dtype), *value);
}

class KernelNarrower {
 public:
  KernelNarrower(Program& program, DType narrow) : program_(program), narrow_(narrow) {}

  void run(Operation& kernel) {
    Block& body = kernel.regions.front().front();
    for (size_t i = 0; i < kernel.operands().size(); ++i) {
      Value* argument = body.arguments()[i];
      if (argument->type.dtype != kernel.operand(i)->type.dtype) retype(argument);
    }
    if (body.begin()->is(kKernelOp)) return adaptStages(body);
    for (Operation* op : body.snapshot()) {
      if (op->is(kYieldOp)) {
        convertOperand(*op, 0, kernel.result()->type.dtype);
      } else if (std::ranges::any_of(op->operands(), [&](Value* x) { return isNarrowed(x); })) {
        adapt(*op);
      }
    }
  }

 private:
  bool isNarrowed(const Value* value) const { return narrowed_.contains(value); }

  void retype(Value* value) {
    setElementType(*value, narrow_);
    narrowed_.insert(value);
  }

  void adaptStages(Block& chain) {
    for (Operation& op : chain) {
      if (op.is(kKernelOp)) KernelNarrower(program_, narrow_).run(op);
    }
  }

  void convertOperand(Operation& op, size_t index, DType dtype) {
    Value* operand = op.operand(index);
    if (operand->type.dtype == dtype) return;
    Value*& converted = converted_[operand];
    if (converted == nullptr) converted = castBefore(program_, op, operand, dtype);
    op.setOperand(index, converted);
  }

  void adapt(Operation& op) {
    const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(&op);
    Builder builder(program_, op);
    const Tensor first = builder(op.operand(0));
    if (prim::isContraction(op)) {
      const Tensor sums = prim::withFactors(op, first, builder(op.operand(1)));
      replaceOp(op, {withShapeOf(sums, *op.result())});
    } else if (scalarOp == ScalarOp::Cast && op.result()->type.dtype == narrow_) {
      replaceOp(op, {withShapeOf(prim::copy(first), *op.result())});
    } else if (op.find<IndexMap>() != nullptr || op.is(prim::kGather) ||
               scalarOp == ScalarOp::Copy) {
      retype(op.result());
    } else if (prim::isUpdate(op) && isNarrowed(first.value())) {
      convertOperand(op, 1, narrow_);
      retype(op.result());
    } else {
      for (size_t i = 0; i < op.operands().size(); ++i) {
        if (isNarrowed(op.operand(i))) convertOperand(op, i, DType::Float32);
      }
    }
  }

  Program& program_;
  DType narrow_;
  std::unordered_set<const Value*> narrowed_;
  // From either type to the other.
  ValueMap converted_;
};

}  // namespace

void setElementType(Value& value, DType dtype) {
  value.type.dtype = dtype;
  value.type.reals.reset();
  value.type.floatSizes.reset();
}

void narrowKernel(Program& program, Operation& kernel, DType narrow) {
  KernelNarrower(program, narrow).run(kernel);
}

Value* convertInKernel(Program& program, Value* value, DType dtype, Operation& next,
                       const Location& location) {
  Operation* cast = castBefore(program, next, value, dtype)->definingOp();
  cast->location = location;
  Operation& kernel = makeKernel(program, next, {value}, {{cast}}, location);
  cast->erase();
  return kernel.result();
}

}  // namespace pirc
