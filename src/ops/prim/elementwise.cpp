#include "ops/prim/define.h"
#include "ops/scalar_fold.h"
#include "support/text.h"

namespace pirc::prim {
namespace {

std::string opName(ScalarOp op) { return fmt::format("prim.{}", infoOf(op).name); }

// Whether the op states its result's element type, in the attribute `dtype`.
bool statesDType(ScalarOp op) {
  return op == ScalarOp::Cast || op == ScalarOp::Bitcast || op == ScalarOp::Quantize;
}

bool accepts(ScalarOpInfo::Domain domain, DType dtype) {
  switch (domain) {
    case ScalarOpInfo::Domain::Any: return true;
    case ScalarOpInfo::Domain::Numbers: return dtype != DType::Bool;
    case ScalarOpInfo::Domain::Floats: return isFloat(dtype);
    case ScalarOpInfo::Domain::Integers: return isInteger(dtype);
    case ScalarOpInfo::Domain::Bits: return !isFloat(dtype);
  }
  bug("unknown domain");
}

std::optional<Dims> symbolicData(ScalarOp scalarOp, const Operation& op, DType dtype) {
  const Values& operands = op.operands();
  if (!std::ranges::all_of(operands, [](const Value* v) { return v->type.data.has_value(); })) {
    return std::nullopt;
  }
  // Constants go to the evaluator, which wraps around as the kernels do.
  if (std::ranges::all_of(operands,
                          [](Value* v) { return constantsOf(*v->type.data).has_value(); })) {
    return std::nullopt;
  }
  Dims data;
  for (size_t i = 0; i < operands[0]->type.data->size(); ++i) {
    const Dims args = mapTo(operands, [&](const Value* v) { return v->type.data->at(i); });
    const std::optional<DimExpr> element = applySymbolically(scalarOp, dtype, args);
    if (!element) return std::nullopt;
    data.push_back(*element);
  }
  return data;
}

Type inferElementwise(ScalarOp scalarOp, const Operation& op, const ShapeRules& rules) {
  const ScalarOpInfo& info = infoOf(scalarOp);
  const Type& last = op.operands().back()->type;
  if (!accepts(info.domain, last.dtype)) fail("{} is not defined on {}", info.name, last.str());
  Dims shape = last.shape;
  for (int i = 0; i + 1 < info.arity; ++i) {
    const Type& type = op.operand(i)->type;
    if ((scalarOp == ScalarOp::Select || scalarOp == ScalarOp::Checked) && i == 0) {
      if (type.dtype != DType::Bool) fail("a condition must be bool, but is {}", type.str());
    } else {
      expectSameDType(type, last);
    }
    if (type.shape != shape) shape = rules.unify(type.shape, shape, "the operands' shapes");
  }
  DType dtype = info.givesBool ? DType::Bool : last.dtype;
  if (statesDType(scalarOp)) dtype = op.attr("dtype").asDType();
  if (scalarOp == ScalarOp::Bitcast && (sizeOf(dtype) != sizeOf(last.dtype) || sizeOf(dtype) < 4)) {
    unsupported(fmt::format("reading the bits of {} as {}", nameOf(last.dtype), nameOf(dtype)));
  }
  if (scalarOp == ScalarOp::Quantize &&
      (last.dtype != DType::Float32 || (dtype != DType::Int8 && dtype != DType::UInt8))) {
    unsupported(fmt::format("quantising {} to {}", nameOf(last.dtype), nameOf(dtype)));
  }
  for (const DType used : {dtype, last.dtype}) {
    if (!isComputable(used)) unsupported(fmt::format("computing in {}", nameOf(used)));
  }
  Type type = Type::tensor(dtype, shape);
  type.data = symbolicData(scalarOp, op, dtype);
  trackFloatSizes(scalarOp, op, rules, type);
  return type;
}

}  // namespace

void defineElementwise(OpRegistry& registry) {
  for (int index = 0; index < kScalarOpCount; ++index) {
    const auto scalarOp = static_cast<ScalarOp>(index);
    define(registry, opName(scalarOp), infoOf(scalarOp).arity,
           std::bind_front(inferElementwise, scalarOp))
        .attach(statesDType(scalarOp) ? AttributeNames("dtype") : AttributeNames())
        .attach(Elementwise{scalarOp})
        .attach(Evaluate{[=](const Operation& op, std::span<const Literal> operands) {
          return evaluateElementwise(scalarOp, op.result()->type.dtype, operands);
        }});
  }
}

Tensor Operand::like(Tensor other) const {
  return tensor_ ? *tensor_ : scalar(other.builder(), other.dtype(), number_);
}

Tensor apply(ScalarOp op, const std::vector<Operand>& operands) {
  // The last tensor, because the first operand of a select has a type of its own.
  const auto model = std::find_if(operands.rbegin(), operands.rend(),
                                  [](const Operand& x) { return x.tensor().has_value(); });
  invariant(model != operands.rend(), "an elementwise op needs a tensor");
  Builder& builder = model->tensor()->builder();
  const Tensors tensors =
      mapTo(operands, [&](const Operand& x) { return x.like(*model->tensor()); });
  Dims shape = tensors[0].shape();
  for (const Tensor& x : tensors) shape = builder.rules().broadcast(shape, x.shape());
  return builder.create(opName(op),
                        mapTo(tensors, [&](Tensor x) { return broadcastTo(x, shape); }));
}

Tensor cast(Tensor x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return x.builder().create(opName(ScalarOp::Cast), {x}, {{"dtype", dtype}});
}

Tensor bitcast(Tensor x, DType dtype) {
  return x.builder().create(opName(ScalarOp::Bitcast), {x}, {{"dtype", dtype}});
}

Tensor quantize(Tensor x, DType dtype) {
  return x.builder().create(opName(ScalarOp::Quantize), {x}, {{"dtype", dtype}});
}

std::optional<ScalarOp> scalarOpOf(const Operation* op) {
  const auto* elementwise = op != nullptr ? op->find<Elementwise>() : nullptr;
  return elementwise != nullptr ? std::optional(elementwise->op) : std::nullopt;
}

Tensor isWithin(Tensor index, DimExpr size) {
  const Tensor notNegative = apply(ScalarOp::LessEqual, {0, index});
  return both(notNegative, isLess(index, sizeAs(index.builder(), index.dtype(), size)));
}

}  // namespace pirc::prim
