// What `pirc compile` says of its result.
#pragma once

#include "codegen/codegen.h"
#include "driver/integer_survey.h"

namespace pirc {

// A line for each input, rule, output and slot of state, and then the kernels and the sizes.
std::string describeResult(const Program& program, const Target& target,
                           const IntegerSurvey& integers, const GeneratedCode& code,
                           size_t codeBytes);

}  // namespace pirc
