// One use of a Paddle op, as its decomposition sees it: arguments by name, whether the file gives
// them as operands or attributes or leaves them to their defaults.
#pragma once

#include "ops/builder.h"
#include "ops/paddle/signature.h"

namespace pirc::paddle {

class Call {
 public:
  Call(const Signature& signature, const Operation& op, Builder& builder, bool widensHalves = false)
      : signature_(signature), op_(op), builder_(builder), widensHalves_(widensHalves) {}

  Builder& builder() const { return builder_; }
  ShapeRules rules() const { return builder_.rules(); }
  const Location& location() const { return op_.location; }
  const Type& declaredResult() const { return op_.result()->type; }

  bool has(std::string_view name) const;
  bool isOperand(std::string_view name) const { return operand(name) != nullptr; }
  Tensor tensor(std::string_view name) const;
  Tensor x() const { return tensor("x"); }
  Tensors tensors(std::string_view name) const;
  // The same for a list that may be absent or empty.
  Tensors tensorsIfAny(std::string_view name) const;
  // A Scalar as a tensor of rank 0, so its value may be left to the run.
  Tensor scalar(std::string_view name, DType dtype) const;

  // Each number of an IntArray or a Scalar as an int64 tensor of rank 0.
  Tensors elements(std::string_view name) const;
  // Whether only the run can tell one of those.
  bool dependsOnData(std::string_view name) const;

  // Here such a number becomes a data symbol. For a size, the run fails if it is negative.
  Dims sizes(std::string_view name) const;
  Dims positions(std::string_view name) const;

  // These must follow from the inputs' shapes.
  Dims dims(std::string_view name) const;
  DimExpr dim(std::string_view name) const;

  // These must be known at compile time.
  Ints ints(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  std::vector<double> reals(std::string_view name) const;
  double real(std::string_view name) const;
  bool flag(std::string_view name) const;
  DType dtype(std::string_view name) const;
  std::string text(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;
  std::string oneOf(std::string_view name, std::initializer_list<std::string_view> choices) const;

 private:
  const Argument& argument(std::string_view name) const;
  Value* operand(std::string_view name) const;
  const Attribute* findAttribute(std::string_view name) const;
  Dims bound(std::string_view name, DimExpr (*bind)(Tensor, std::string_view)) const;
  template <typename Read>
  auto readAttribute(std::string_view name, const Read& convert) const;

  const Signature& signature_;
  const Operation& op_;
  Builder& builder_;
  bool widensHalves_;
};

}  // namespace pirc::paddle
