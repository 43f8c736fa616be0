#include "ops/inference.h"

#include "support/text.h"

namespace pirc {
namespace {

void simplifyType(const ShapeContext& context, Type& type) {
  for (DimExpr& dim : type.shape) dim = context.simplify(dim);
  if (type.data) {
    for (DimExpr& element : *type.data) element = context.simplify(element);
  }
  for (Type& element : type.elements) simplifyType(context, element);
}

void closeOpenSizes(ShapeContext& context, Type& type) {
  for (DimExpr& dim : type.shape) {
    if (dim == openSize()) dim = context.declare(context.freshName("U"), SymbolOrigin::Unknown);
  }
  for (Type& element : type.elements) closeOpenSizes(context, element);
}

// Small results of constant operands are computed outright, so that a size or a scale is known
// however the program arrives at it.
void trackContents(Operation& op) {
  if (!canEvaluate(op)) return;
  Type& type = op.result()->type;
  if (type.data || type.reals || !type.isTrackable()) return;
  std::vector<Literal> operands;
  for (const Value* operand : op.operands()) {
    std::optional<Literal> contents = knownContents(operand->type);
    if (!contents) return;
    operands.push_back(std::move(*contents));
  }
  Type known = Type::of(op.find<Evaluate>()->evaluate(op, operands));
  type.data = std::move(known.data);
  type.reals = std::move(known.reals);
}

std::string earlierRules(const ShapeContext& context, const Condition& condition) {
  if (symbolsOf(condition).empty()) return "";
  std::string text = fmt::format("; it needs {}", condition.str());
  std::vector<Rule> rules = context.rulesAbout(condition);
  constexpr size_t kShown = 4;
  rules.resize(std::min(rules.size(), kShown));
  for (const Rule& rule : rules) {
    text += fmt::format(", but {} needs {}", rule.source, rule.condition.str());
  }
  return text;
}

}  // namespace

void ShapeRules::require(const Condition& condition,
                         const std::function<std::string()>& complaint) const {
  if (decide(condition) == true || context().require(condition, location_->str())) return;
  fail("{}{}", complaint(), earlierRules(context(), condition));
}

Dims ShapeRules::unify(const Dims& a, const Dims& b, std::string_view what) const {
  const auto complaint = [&] { return fmt::format("{} differ: {} and {}", what, str(a), str(b)); };
  if (a.size() != b.size()) fail("{}", complaint());
  Dims shape;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] != b[axis]) require(equal(a[axis], b[axis]), complaint);
    shape.push_back(context().simplify(b[axis].constant() ? b[axis] : a[axis]));
  }
  return shape;
}

Dims ShapeRules::broadcast(const Dims& a, const Dims& b) const {
  Dims shape(std::max(a.size(), b.size()));
  for (size_t fromEnd = 1; fromEnd <= shape.size(); ++fromEnd) {
    const DimExpr x = fromEnd <= a.size() ? a[a.size() - fromEnd] : 1;
    const DimExpr y = fromEnd <= b.size() ? b[b.size() - fromEnd] : 1;
    std::optional<DimExpr> joint = x == 1 ? y : x;
    if (x != y && x != 1 && y != 1) joint = context().broadcast(x, y, location_->str());
    if (!joint) {
      fail("the shapes {} and {} do not broadcast{}", str(a), str(b),
           earlierRules(context(), anyOf({equal(x, y), equal(x, 1), equal(y, 1)})));
    }
    shape[shape.size() - fromEnd] = *joint;
  }
  return shape;
}

bool canEvaluate(const Operation& op) {
  const auto isSymbolic = [](const auto& entry) { return entry.second.template is<DimExpr>(); };
  return op.find<Evaluate>() != nullptr && std::ranges::none_of(op.attributes, isSymbolic);
}

std::optional<Literal> knownContents(const Type& type) {
  if (!type.data && !type.reals) return std::nullopt;
  const std::optional<Ints> shape = constantsOf(type.shape);
  if (type.reals) return Literal::ofReals(type.dtype, *shape, *type.reals);
  const std::optional<Ints> values = constantsOf(*type.data);
  if (!values) return std::nullopt;
  return Literal::ofInts(type.dtype, *shape, *values);
}

void inferOp(Program& program, Operation& op) {
  const auto* rule = op.find<InferSymbolicShape>();
  if (rule == nullptr) {
    for (Value* result : op.results()) closeOpenSizes(program.shapes, result->type);
    return;
  }
  std::vector<Type> types = rule->infer(op, ShapeRules(program, op.location));
  for (size_t i = 0; i < types.size(); ++i) {
    simplifyType(program.shapes, types[i]);
    // A layout is a choice, not a consequence.
    if (i < op.results().size() && op.result(i)->type.rank() == types[i].rank()) {
      types[i].layout = op.result(i)->type.layout;
    }
  }
  op.setResultTypes(std::move(types));
  for (size_t i = 0; i < op.results().size(); ++i) {
    if (op.result(i)->type.kind == Type::Kind::None && !op.result(i)->users().empty()) {
      fail("its result {} is used, but exists only in training", i);
    }
  }
  trackContents(op);
}

void inferBlock(Program& program, Block& block) {
  for (Operation& op : block) {
    for (Value* operand : op.operands()) {
      if (operand != nullptr) simplifyType(program.shapes, operand->type);
    }
    withErrorContext([&] { return program.describe(op); }, [&] { inferOp(program, op); });
  }
}

void inferShapes(Program& program) {
  // A late op can teach a fact that simplifies earlier sizes, so go round until nothing is learnt.
  constexpr int kMaxRounds = 8;
  for (int round = 0; round < kMaxRounds; ++round) {
    const int version = program.shapes.version();
    for (Value* input : program.inputs()) simplifyType(program.shapes, input->type);
    inferBlock(program, program.body());
    if (program.shapes.version() == version) return;
  }
  bug("shape inference does not converge");
}

}  // namespace pirc
