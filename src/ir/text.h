// The `.pir` text form, which docs/ir.md describes.
#pragma once

#include <string>
#include <string_view>

#include "ir/program.h"

namespace pirc {

inline constexpr int kTextVersion = 1;

std::string printProgram(const Program& program);

// Whether `text` starts as the text form does, of whatever version.
bool looksLikeProgramText(std::string_view text);
// Reads and verifies. `fileName` is for messages. `migrate` sees the program before the verifier.
Program parseProgram(std::string_view text, const std::string& fileName, OpRegistry& registry,
                     void (*migrate)(Program&) = nullptr);

// One attribute in which no symbol appears.
Attribute parseAttribute(std::string_view text);

std::string_view nameOf(SymbolOrigin origin);

}  // namespace pirc
