#include "ir/attribute.h"

#include <bit>
#include <cmath>

#include "support/error.h"
#include "support/hex.h"
#include "support/text.h"

namespace pirc {
namespace {

std::string literalText(const Literal& literal) {
  const Type type = Type::of(literal);
  const std::string head = fmt::format("dense<{}>", type.str());
  if (type.data) return head + str(*type.data);
  // A NaN's payload survives only as bytes.
  if (type.reals && std::ranges::none_of(*type.reals, [](double x) { return std::isnan(x); })) {
    return fmt::format("{}[{}]", head, join(*type.reals, ", ", realText));
  }
  std::string text = head + '"';
  text.reserve(text.size() + 2 * literal.bytes().size() + 1);
  appendHex(text, literal.bytes());
  text += '"';
  return text;
}

}  // namespace

std::string realText(double value) {
  const std::string text = fmt::format("{}", value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

Attribute::Attribute(DimExpr value) : storage_(value) {
  if (value.constant()) storage_ = *value.constant();
}

template <typename Kind>
const Kind& Attribute::get(std::string_view expected) const {
  if (!is<Kind>()) fail("expected {}, but found {:.80}", expected, str());
  return std::get<Kind>(storage_);
}

bool Attribute::asBool() const { return is<int64_t>() ? asInt() != 0 : get<bool>("true or false"); }

int64_t Attribute::asInt() const {
  if (is<bool>()) return asBool() ? 1 : 0;
  if (is<double>() && asReal() == std::trunc(asReal()) && std::fabs(asReal()) < 0x1p63) {
    return static_cast<int64_t>(asReal());
  }
  return get<int64_t>("an integer");
}

double Attribute::asReal() const {
  return is<int64_t>() || is<bool>() ? static_cast<double>(asInt()) : get<double>("a number");
}

const std::string& Attribute::asString() const { return get<std::string>("a string"); }

DType Attribute::asDType() const { return get<DType>("an element type"); }

DimExpr Attribute::asDim() const { return is<DimExpr>() ? std::get<DimExpr>(storage_) : asInt(); }

const Literal& Attribute::asLiteral() const { return get<Literal>("a dense tensor"); }

const Attribute::List& Attribute::asList() const { return get<List>("a list"); }

Ints Attribute::asInts() const { return mapTo(asList(), std::mem_fn(&Attribute::asInt)); }

Dims Attribute::asDims() const { return mapTo(asList(), std::mem_fn(&Attribute::asDim)); }

std::vector<double> Attribute::asReals() const {
  return mapTo(asList(), std::mem_fn(&Attribute::asReal));
}

std::string Attribute::str() const {
  if (is<bool>()) return asBool() ? "true" : "false";
  if (is<int64_t>()) return std::to_string(asInt());
  if (is<double>()) return realText(asReal());
  if (is<std::string>()) return inQuotes(asString());
  if (is<DType>()) return std::string(nameOf(asDType()));
  if (is<DimExpr>()) return fmt::format("<{}>", asDim().str());
  if (is<Literal>()) return literalText(asLiteral());
  return fmt::format("[{}]", join(asList(), ", ", std::mem_fn(&Attribute::str)));
}

size_t Attribute::hash() const {
  return std::visit(
      []<typename Kind>(const Kind& value) -> size_t {
        if constexpr (std::is_same_v<Kind, Literal>) {
          return std::hash<std::string_view>()(value.bytes());
        } else if constexpr (std::is_same_v<Kind, List>) {
          size_t combined = value.size();
          for (const Attribute& item : value) combined = combined * 31 + item.hash();
          return combined;
        } else {
          return std::hash<Kind>()(value);
        }
      },
      storage_);
}

bool Attribute::operator==(const Attribute& other) const {
  if (is<double>() && other.is<double>()) {
    return std::bit_cast<uint64_t>(asReal()) == std::bit_cast<uint64_t>(other.asReal());
  }
  return storage_ == other.storage_;
}

}  // namespace pirc
