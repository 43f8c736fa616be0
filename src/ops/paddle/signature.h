// An op's arguments and results, in the notation of Paddle's ops.yaml:
//
//   Tensor x, Tensor? bias, IntArray axis=[], bool keepdim=false -> Tensor(out), Tensor[](rest)
//
// `?` marks an argument that may be absent. Tensors are operands. An IntArray or a Scalar is the
// operand after them, in order, if the op has one there, and otherwise an attribute.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/attribute.h"

namespace pirc::paddle {

struct Argument {
  enum class Kind { Tensor, TensorList, IntArray, Scalar, DataType, Plain };
  std::string name;
  std::string type;  // as written, without the `?`
  Kind kind = Kind::Plain;
  bool optional = false;
  std::optional<Attribute> defaultValue;
  std::optional<size_t> operandIndex;

  bool isTensor() const { return kind == Kind::Tensor || kind == Kind::TensorList; }
};

struct Result {
  std::string name;
  bool isList = false;
};

struct Signature {
  std::string text;
  std::vector<Argument> arguments;
  std::vector<Result> results;
  size_t operandCount = 0;

  static Signature parse(std::string_view text);
  const Argument* find(std::string_view name) const;
  std::optional<size_t> resultIndex(std::string_view name) const;
};

}  // namespace pirc::paddle
