// Whether the programs of a distributed model fit together.
#pragma once

#include "driver/model.h"

namespace pirc {

// One collective, or one send with its receive.
struct Meeting {
  int64_t ring;
  // Such as `an all-reduce (sum) of float32[N, 8]`.
  std::string what;
  // Each rank with its op; a sender first.
  std::vector<std::pair<int64_t, std::string>> ops;
  // False if a size depends on data, so that only the run can compare it.
  bool isSizeChecked = true;
};

struct RankCheck {
  std::vector<Path> models;
  // In an order in which they can happen.
  std::vector<Meeting> meetings;
  // Why the next one cannot, in words; empty if all can.
  std::string problem;
};

// `options.model` is a folder with a program for each rank. Needs no weights.
RankCheck checkRanks(const ModelOptions& options);

}  // namespace pirc
