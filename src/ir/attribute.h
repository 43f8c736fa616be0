// The compile-time arguments of an op.
#pragma once

#include <concepts>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "ir/type.h"

namespace pirc {

// Numbers are read by value, not by tag, because Paddle changes their width between releases. An
// accessor throws an InputError if the value is of another kind.
class Attribute {
 public:
  using List = std::vector<Attribute>;

  Attribute(bool value) : storage_(value) {}
  template <std::integral Int>
  Attribute(Int value) : storage_(static_cast<int64_t>(value)) {}
  Attribute(double value) : storage_(value) {}
  Attribute(std::string value) : storage_(std::move(value)) {}
  Attribute(std::string_view value) : storage_(std::string(value)) {}
  Attribute(const char* value) : storage_(std::string(value)) {}
  Attribute(DType value) : storage_(value) {}
  Attribute(DimExpr value);
  Attribute(Literal value) : storage_(std::move(value)) {}
  template <typename Item>
  Attribute(const std::vector<Item>& items) : storage_(List(items.begin(), items.end())) {}

  template <typename Kind>
  bool is() const {
    return std::holds_alternative<Kind>(storage_);
  }

  bool asBool() const;
  int64_t asInt() const;
  double asReal() const;
  const std::string& asString() const;
  DType asDType() const;
  DimExpr asDim() const;
  const Literal& asLiteral() const;
  const List& asList() const;
  Ints asInts() const;
  Dims asDims() const;
  std::vector<double> asReals() const;

  // As in the text form.
  std::string str() const;
  size_t hash() const;
  // Floats compare by their bits.
  bool operator==(const Attribute& other) const;

 private:
  template <typename Kind>
  const Kind& get(std::string_view expected) const;

  std::variant<bool, int64_t, double, std::string, DType, DimExpr, Literal, List> storage_;
};

using Attributes = std::map<std::string, Attribute, std::less<>>;

// The shortest text that reads back as `value`, and never as an integer.
std::string realText(double value);

}  // namespace pirc
