// Chooses the next token from a step's logits.
#pragma once

#include <pirc/runtime.hpp>
#include <random>

#include "settings.h"

struct Sampling {
  double temperature = 0.7;  // 0 takes the likeliest token
  size_t topK = 40;          // 0 keeps all
  double topP = 0.95;
  uint64_t seed = std::random_device()();
};

class Sampler {
 public:
  explicit Sampler(const Sampling& sampling) : sampling_(sampling), random_(sampling.seed) {}

  // Keeps the K likeliest tokens, then the fewest of those that hold P of their probability at
  // that temperature, and draws one.
  Token choose(pirc::Span<const float> logits);

 private:
  Sampling sampling_;
  std::mt19937_64 random_;
};
