// What a compiled program does with the tensors that grow, for its report.
#pragma once

#include "ir/program.h"

namespace pirc {

// Places where a growing tensor is copied in every run or iteration, all for one reason.
struct CacheCopies {
  std::string reason;
  std::vector<Location> places;
};

struct CacheSurvey {
  // Slots and loop values.
  size_t growing = 0;
  size_t inPlace = 0;
  std::vector<CacheCopies> copies;
};

// Assumes kernels.
CacheSurvey surveyCaches(const Program& program);

}  // namespace pirc
