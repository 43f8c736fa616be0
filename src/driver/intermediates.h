// The values that `pirc run --dump-values` writes.
#pragma once

#include <string>
#include <vector>

#include "driver/model.h"

namespace pirc {

struct Intermediate {
  std::string name;
  std::string op;  // as the user's file calls it
};

// The tensors that the program computes and reads outside control flow, in its order.
Values intermediateValues(const Program& program);
// The same, from the file.
std::vector<Intermediate> intermediatesOf(const ModelOptions& model);

}  // namespace pirc
