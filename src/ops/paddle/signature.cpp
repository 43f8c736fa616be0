#include "ops/paddle/signature.h"

#include "ir/text.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

Argument::Kind kindNamed(std::string_view type) {
  if (type == "Tensor") return Argument::Kind::Tensor;
  if (type == "Tensor[]") return Argument::Kind::TensorList;
  if (type == "IntArray") return Argument::Kind::IntArray;
  if (type == "Scalar") return Argument::Kind::Scalar;
  if (type == "DataType") return Argument::Kind::DataType;
  constexpr std::string_view kPlainTypes[] = {"bool",    "int", "int[]", "float",
                                              "float[]", "str", "str[]"};
  if (!contains(kPlainTypes, type)) bug(fmt::format("unknown type {} in a signature", type));
  return Argument::Kind::Plain;
}

Argument parseArgument(std::string_view text) {
  Argument argument;
  const size_t space = text.find(' ');
  const size_t equals = text.find('=');
  argument.optional = text[space - 1] == '?';
  argument.type = text.substr(0, space - (argument.optional ? 1 : 0));
  argument.kind = kindNamed(argument.type);
  argument.name = text.substr(0, equals).substr(space + 1);
  if (equals != std::string_view::npos) {
    // Single quotes spare the declarations their backslashes.
    std::string value(text.substr(equals + 1));
    std::ranges::replace(value, '\'', '"');
    argument.defaultValue = parseAttribute(value);
  }
  return argument;
}

Result parseResult(std::string_view text) {
  const size_t open = text.find('(');
  return {std::string(text.substr(open + 1, text.find(')') - open - 1)),
          text.starts_with("Tensor[]")};
}

}  // namespace

Signature Signature::parse(std::string_view text) {
  const size_t arrow = text.find("->");
  invariant(arrow != std::string_view::npos, "a signature needs an arrow");
  Signature signature = {std::string(text), mapTo(splitList(text.substr(0, arrow)), parseArgument),
                         mapTo(splitList(text.substr(arrow + 2)), parseResult)};
  for (Argument& argument : signature.arguments) {
    if (argument.kind <= Argument::Kind::Scalar) argument.operandIndex = signature.operandCount++;
  }
  return signature;
}

const Argument* Signature::find(std::string_view name) const {
  const auto found = std::ranges::find(arguments, name, &Argument::name);
  return found == arguments.end() ? nullptr : &*found;
}

std::optional<size_t> Signature::resultIndex(std::string_view name) const {
  const auto found = std::ranges::find(results, name, &Result::name);
  if (found == results.end()) return std::nullopt;
  return found - results.begin();
}

}  // namespace pirc::paddle
