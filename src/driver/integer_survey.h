// Which of a quantised program's layers run in integers, for the report.
#pragma once

#include <map>

#include "driver/pass_list.h"

namespace pirc {

struct IntegerSurvey {
  size_t contractions = 0;
  size_t inIntegers = 0;
  // The layers that have a quantised factor but multiply floats, by the reason.
  std::map<std::string, std::vector<Location>> inFloats;
};

// Of a program for a CPU, before its weights are packed.
IntegerSurvey surveyIntegers(const Program& program, const Optimizations& optimizations);

}  // namespace pirc
