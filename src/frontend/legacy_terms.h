// The types and attribute values of the legacy format.
#pragma once

#include "ir/attribute.h"

namespace pirc {

namespace desc {
class Attribute;
class Variable;
}  // namespace desc

enum class LegacyAttributeKind {
  Int,
  Float,
  String,
  IntList,
  FloatList,
  StringList,
  Bool,
  BoolList,
  Block,
  Long,
  BlockList,
  LongList,
  DoubleList,
  Variable,
  VariableList,
  Double,
  Scalar,
  ScalarList,
};

DType legacyDType(int64_t code);
// A declared shape, in which any negative size is open.
Dims declaredShape(const Ints& sizes);
bool isTensorArray(const desc::Variable& variable);
Type legacyType(const desc::Variable& variable);
Attribute legacyAttribute(const desc::Attribute& attribute);

}  // namespace pirc
