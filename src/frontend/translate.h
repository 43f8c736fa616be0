// Paddle's two program formats, translated op for op. Types are those that the file declares.
#pragma once

#include <string_view>

#include "ir/program.h"

namespace pirc {

// Both fill an empty program. Their InputErrors do not name the file.
void translateLegacy(std::string_view bytes, Program& program);
void translateJson(std::string_view text, Program& program);

struct Fetch {
  int64_t column;
  Value* value;
  std::string name;
};
// Ends the program with these outputs, in the order of their columns.
void addOutputs(Program& program, std::vector<Fetch> fetches);

}  // namespace pirc
