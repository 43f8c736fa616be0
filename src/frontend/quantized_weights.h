// Paddle declares quantised weights as floats, and only the weights file tells what they hold.
#pragma once

#include "ops/builder.h"

namespace pirc {

// The scales that an op's attributes give for a weight that the file may hold as integers.
struct NotedScales {
  std::vector<double> scales;  // one, or one for each place along `axis`
  int64_t axis;

  static std::optional<NotedScales> of(const Operation& parameter);
  void attachTo(Operation& parameter) const;
};

// Whether the program takes the parameter for levels, or never reads it. Its file may then hold it
// as int8 or int16.
bool mayHoldLevels(const Operation& parameter);

// The parameter's value, in its declared type. Levels are stored narrow and cast, even where the
// file holds them as floats.
Tensor weightFrom(Builder& builder, const Operation& parameter, const Literal& stored);

// Paddle gives each reader of a tensor a quantising op and a scale of its own, and calibrates them
// alike. Where two such scales are equal, both ops get one constant, and so share their levels.
// Assumes that the weights are bound.
void shareEqualScales(Program& program);

}  // namespace pirc
