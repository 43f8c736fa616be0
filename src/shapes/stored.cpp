#include "shapes/stored.h"

#include <array>

#include "ir/text.h"
#include "support/text.h"

namespace pirc {

void checkDumpVersion(int64_t version) {
  if (version >= 1 && version <= kShapeDumpVersion) return;
  fail("the dump is of version {}, and this pirc reads up to version {}", version,
       kShapeDumpVersion);
}

DimExpr storedSymbol(std::string_view name) { return DimExpr::symbol(name); }

DType storedDType(std::string_view name) {
  const std::optional<DType> dtype = dtypeNamed(name);
  if (!dtype) fail("{} is not an element type", inQuotes(name));
  return *dtype;
}

SymbolOrigin storedOrigin(std::string_view name) {
  using enum SymbolOrigin;
  for (const SymbolOrigin origin : {Input, Derived, Data, Unknown}) {
    if (nameOf(origin) == name) return origin;
  }
  fail("{} is not the origin of a symbol", inQuotes(name));
}

namespace {

void checkSymbols(const ShapeDump& dump) {
  const auto check = [&](std::span<const DimExpr> sizes) {
    for (const DimExpr size : sizes) {
      for (const DimExpr symbol : size.symbols()) {
        if (dump.findSymbol(symbol.name()) != nullptr) continue;
        fail("{} is not listed among the symbols", symbol.name());
      }
    }
  };
  const auto checkTypes = [&](const auto& tensors) {
    for (const ShapeDump::Tensor& tensor : tensors) {
      check(tensor.type.shape);
      check(tensor.type.data.value_or(Dims()));
    }
  };
  checkTypes(dump.inputs);
  checkTypes(dump.outputs);
  checkTypes(dump.values);
  for (const Rule& rule : dump.rules) check(symbolsOf(rule.condition));
  for (const ShapeDump::Symbol& symbol : dump.symbols) {
    if (symbol.derivation) check(std::array{symbol.derivation->size});
  }
}

ShapeDump parseEitherForm(std::string_view text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    fail("it is saved as UTF-16; save it as UTF-8");
  }
  text = withoutByteOrderMark(text);
  if (trim(text).empty()) fail("it is empty");
  return trim(text).starts_with('{') ? parseJsonDump(text) : parseTextDump(text);
}

}  // namespace

ShapeDump readDump(const Path& file) {
  const std::string text = readFile(file);
  return withErrorContext([&] { return file.string(); },
                          [&] {
                            ShapeDump dump = parseEitherForm(text);
                            checkSymbols(dump);
                            return dump;
                          });
}

}  // namespace pirc
