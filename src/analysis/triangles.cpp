#include "analysis/triangles.h"

#include "analysis/index_maps.h"
#include "ops/inference.h"
#include "ops/prim.h"
#include "ops/scalar_fold.h"
#include "support/text.h"

namespace pirc {
namespace {

// Evaluates a tensor at one symbolic index.
class TriangleEvaluator {
 public:
  explicit TriangleEvaluator(Dims index) : index_(std::move(index)) {}

  // The elements below and above the diagonal. Without one, the two are the same.
  struct Sides {
    Literal elements;
    std::optional<DimExpr> diagonal;
  };

  std::optional<Sides> sidesOf(const Element& element) {
    if (--budget_ < 0) return std::nullopt;
    const Type& type = element.tensor->type;
    if (const auto number = type.count() == 1 ? knownContents(type) : std::nullopt) {
      return Sides{number->reshaped({1}).strided({2}, {0}, 0)};
    }
    if (const std::optional<Element> before = element.beforeMap()) return sidesOf(*before);
    const Operation* op = element.tensor->definingOp();
    if (op != nullptr && op->is(prim::kConcat)) return sidesOfConcat(*op, element.index);
    const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(op);
    if (!scalarOp || scalarOp == ScalarOp::Checked) return std::nullopt;
    if (scalarOp == ScalarOp::Less || scalarOp == ScalarOp::LessEqual) {
      if (std::optional<Sides> sides = compare(*op, element.index)) return sides;
    }
    std::vector<Literal> operands;
    std::optional<DimExpr> diagonal;
    for (const Value* operand : op->operands()) {
      const std::optional<Sides> sides = sidesOf({operand, element.index});
      if (!sides || (diagonal && sides->diagonal && diagonal != sides->diagonal)) {
        return std::nullopt;
      }
      if (sides->diagonal) diagonal = sides->diagonal;
      operands.push_back(sides->elements);
    }
    return Sides{evaluateElementwise(*scalarOp, type.dtype, operands), diagonal};
  }

 private:
  // The columns of a cache, which all rows see, before a triangle for the new tokens.
  std::optional<Sides> sidesOfConcat(const Operation& concat, Dims index) {
    DimExpr& column = index[prim::axisOf(concat)];
    if (concat.operands().size() != 2 || column != index_.back()) return std::nullopt;
    const std::optional<Sides> cached = sidesOf({concat.operand(0), index});
    const DimExpr width = concat.operand(0)->type.shape[prim::axisOf(concat)];
    column = column - width;
    const std::optional<Sides> rest = sidesOf({concat.operand(1), index});
    const bool continues = cached && rest && !cached->diagonal && rest->diagonal &&
                           cached->elements.reals()[0] == rest->elements.reals()[0] &&
                           (*rest->diagonal - width).range().min >= -1;
    return continues ? rest : std::nullopt;
  }

  std::optional<Sides> compare(const Operation& op, const Dims& index) {
    const std::optional<DimExpr> left = formulaOf({op.operand(0), index});
    const std::optional<DimExpr> right = formulaOf({op.operand(1), index});
    if (!left || !right || index_.size() < 2) return std::nullopt;
    // The comparison holds where this is positive.
    const DimExpr margin = *right - *left + (prim::scalarOpOf(&op) == ScalarOp::Less ? 0 : 1);
    const DimExpr height = index_.back() - index_[index_.size() - 2];
    for (const bool holdsAbove : {true, false}) {
      const DimExpr diagonal = height - (holdsAbove ? margin : 1 - margin);
      const auto varies = [&](DimExpr axis) {
        return !axis.constant() && diagonal.dependsOn(axis);
      };
      if (std::ranges::any_of(index_, varies)) continue;
      return Sides{Literal::ofInts(DType::Bool, {2}, Ints{!holdsAbove, holdsAbove}), diagonal};
    }
    return std::nullopt;
  }

  // Of an integer that follows from its index and from sizes.
  std::optional<DimExpr> formulaOf(const Element& element) {
    const Type& type = element.tensor->type;
    if (--budget_ < 0 || !isInteger(type.dtype)) return std::nullopt;
    if (type.data && type.data->size() == 1) return unlessVast(type.data->front());
    if (const std::optional<Element> before = element.beforeMap()) return formulaOf(*before);
    const Operation* op = element.tensor->definingOp();
    if (op == nullptr) return std::nullopt;
    if (op->is(prim::kIota)) return element.index[0];
    if (op->is(prim::kConstant) && !prim::isLearned(*op)) return progressionIn(*op, element);
    const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(op);
    if (!scalarOp) return std::nullopt;
    Dims operands;
    for (const Value* operand : op->operands()) {
      const std::optional<DimExpr> formula = formulaOf({operand, element.index});
      if (!formula) return std::nullopt;
      operands.push_back(*formula);
    }
    const bool isLinear =
        scalarOp == ScalarOp::Add || scalarOp == ScalarOp::Sub || scalarOp == ScalarOp::Cast ||
        (scalarOp == ScalarOp::Mul && (contains(operands, -1) || contains(operands, 1)));
    return isLinear ? applySymbolically(*scalarOp, type.dtype, operands) : std::nullopt;
  }

  // Arithmetic on such a number may wrap around.
  static std::optional<DimExpr> unlessVast(DimExpr number) {
    constexpr int64_t kVast = 1 << 24;
    const int64_t value = number.constant().value_or(0);
    return -kVast < value && value < kVast ? std::optional(number) : std::nullopt;
  }

  // A range of a fixed length has been folded by now.
  static std::optional<DimExpr> progressionIn(const Operation& constant, const Element& element) {
    const Ints values = prim::constantValue(constant).ints();
    if (values.empty() || !unlessVast(values[0])) return std::nullopt;
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      if (values[i] != values[0] + i) return std::nullopt;
    }
    return values[0] +
           element.offset(Type::tensor(DType::Int64, element.tensor->type.shape).strides());
  }

  Dims index_;
  // Shared operands are visited once for each use.
  int budget_ = 256;
};

}  // namespace

std::optional<Triangle> asTriangle(const Value* tensor) {
  // Where only the run knows whether one column is broadcast, all rows must see that column.
  const Operation* broadcast = tensor->definingOp();
  if (broadcast != nullptr && broadcast->is(prim::kBroadcast)) {
    const Dims& from = broadcast->operand(0)->type.shape;
    const Dims& to = tensor->type.shape;
    if (from.size() >= 2 && from[from.size() - 2] == to[to.size() - 2]) {
      std::optional<Triangle> source = asTriangle(broadcast->operand(0));
      if (source && (from.back() == to.back() || source->diagonal.range().min >= 0)) {
        source->diagonal = source->diagonal + to.back() - from.back();
        return source;
      }
    }
  }
  const Dims index = symbolicIndex(tensor->type.shape);
  const auto sides = TriangleEvaluator(index).sidesOf({tensor, index});
  if (!sides || !sides->diagonal) return std::nullopt;
  const std::vector<double> elements = sides->elements.reals();
  return Triangle{*sides->diagonal, elements[0], elements[1]};
}

std::optional<double> uniformNumber(const Value* tensor) {
  const Dims index = symbolicIndex(tensor->type.shape);
  const auto sides = TriangleEvaluator(index).sidesOf({tensor, index});
  return sides && !sides->diagonal ? std::optional(sides->elements.reals()[0]) : std::nullopt;
}

}  // namespace pirc
