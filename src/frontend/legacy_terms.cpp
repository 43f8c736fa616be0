#include "frontend/legacy_terms.h"

#include "program_desc.pb.h"
#include "support/error.h"
#include "support/text.h"

namespace pirc {
namespace {

template <typename Items>
Attribute listOf(const Items& items) {
  return mapTo(items, [](const auto& item) { return Attribute(item); });
}

Attribute scalarValue(const desc::Scalar& scalar) {
  switch (scalar.kind()) {
    case 1: return scalar.bool_value();
    case 2: return scalar.long_value();
    case 3: return scalar.double_value();
    default: fail("complex numbers are not supported");
  }
}

}  // namespace

DType legacyDType(int64_t code) {
  switch (code) {
    case 0: return DType::Bool;
    case 1: return DType::Int16;
    case 2: return DType::Int32;
    case 3: return DType::Int64;
    case 4: return DType::Float16;
    case 5: return DType::Float32;
    case 6: return DType::Float64;
    case 20: return DType::UInt8;
    case 21: return DType::Int8;
    case 22: return DType::BFloat16;
    case 23: return DType::Complex64;
    case 24: return DType::Complex128;
    default: fail("the element type with code {} is not supported", code);
  }
}

Dims declaredShape(const Ints& sizes) {
  return mapTo(sizes, [](int64_t size) { return size < 0 ? openSize() : DimExpr(size); });
}

bool isTensorArray(const desc::Variable& variable) {
  constexpr int kTensorArray = 13;
  return variable.type().kind() == kTensorArray;
}

Type legacyType(const desc::Variable& variable) {
  constexpr int kDenseTensor = 7;
  if (variable.type().kind() != kDenseTensor) {
    return Type::opaque(fmt::format("variable type {}", variable.type().kind()));
  }
  if (!variable.type().has_dense()) return {};
  const desc::Tensor& tensor = variable.type().dense().tensor();
  return Type::tensor(legacyDType(tensor.element_type()),
                      declaredShape({tensor.sizes().begin(), tensor.sizes().end()}));
}

Attribute legacyAttribute(const desc::Attribute& attribute) {
  using Kind = LegacyAttributeKind;
  switch (static_cast<Kind>(attribute.kind())) {
    case Kind::Int: return attribute.int_value();
    case Kind::Float: return attribute.float_value();
    case Kind::String: return attribute.string_value();
    case Kind::IntList: return listOf(attribute.ints());
    case Kind::FloatList: return listOf(attribute.floats());
    case Kind::StringList: return listOf(attribute.strings());
    case Kind::Bool: return attribute.bool_value();
    case Kind::BoolList: return listOf(attribute.bools());
    case Kind::Block: return attribute.block();
    case Kind::Long: return attribute.long_value();
    case Kind::BlockList: return listOf(attribute.blocks());
    case Kind::LongList: return listOf(attribute.longs());
    case Kind::DoubleList: return listOf(attribute.doubles());
    case Kind::Variable: return attribute.variable();
    case Kind::VariableList: return listOf(attribute.variables());
    case Kind::Double: return attribute.double_value();
    case Kind::Scalar: return scalarValue(attribute.scalar());
    case Kind::ScalarList: return mapTo(attribute.scalars(), scalarValue);
  }
  fail("the attribute '{}' is of the unknown kind {}", attribute.name(), attribute.kind());
}

}  // namespace pirc
