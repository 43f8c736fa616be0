// Reads the Python syntax that DimExpr and Condition print, and that users type in `--assume`.
#pragma once

#include <functional>
#include <string_view>

#include "symbolic/condition.h"

namespace pirc {

// Gives the symbol of a name, or throws.
using SymbolResolver = std::function<DimExpr(std::string_view name)>;

// How deep brackets, calls, signs and `not` may nest.
inline constexpr int kMaxParseNesting = 200;

// Both read all of `text`. Errors are InputErrors that quote it.
DimExpr parseDimExpr(std::string_view text, const SymbolResolver& resolve);
Condition parseCondition(std::string_view text, const SymbolResolver& resolve);

// Whether `name` can name a symbol: an ASCII identifier that is no Python keyword, nor `min`, `max`
// or `broadcast`.
bool isSymbolName(std::string_view name);

}  // namespace pirc
