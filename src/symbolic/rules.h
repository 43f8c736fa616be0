// Makes the short list of checks from all that the ops required. Internal to this library.
#pragma once

#include <vector>

#include "symbolic/facts.h"

namespace pirc::symbolic {

// See `ShapeContext::rules`. `facts` must follow from `required`.
std::vector<Rule> shortRules(const std::vector<SymbolInfo>& symbols,
                             const std::vector<Rule>& required, const Facts& facts);

// The same for `extra`, given that the rules behind `facts` have been checked already.
std::vector<Rule> furtherRules(const std::vector<SymbolInfo>& symbols,
                               const std::vector<Rule>& extra, const Facts& facts);

}  // namespace pirc::symbolic
