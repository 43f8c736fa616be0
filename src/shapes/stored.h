// Reads a dump back from its text or JSON form. Locations and the sources of rules may be lost.
#pragma once

#include "shapes/dump.h"
#include "support/files.h"

namespace pirc {

ShapeDump readDump(const Path& file);

// The two readers, and what they share. All throw InputErrors that do not name the file.
ShapeDump parseTextDump(std::string_view text);
ShapeDump parseJsonDump(std::string_view text);

void checkDumpVersion(int64_t version);
DimExpr storedSymbol(std::string_view name);
DType storedDType(std::string_view name);
SymbolOrigin storedOrigin(std::string_view name);

}  // namespace pirc
