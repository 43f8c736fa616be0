#include "sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>

Token Sampler::choose(pirc::Span<const float> logits) {
  if (!std::all_of(logits.begin(), logits.end(), [](float x) { return std::isfinite(x); })) {
    throw std::runtime_error("the model gave a logit that is not finite");
  }
  if (sampling_.temperature == 0) {
    return std::max_element(logits.begin(), logits.end()) - logits.begin();
  }

  Tokens ranked(logits.size());
  std::iota(ranked.begin(), ranked.end(), 0);
  const size_t kept = sampling_.topK == 0 ? ranked.size() : std::min(sampling_.topK, ranked.size());
  std::partial_sort(ranked.begin(), ranked.begin() + kept, ranked.end(), [&](Token a, Token b) {
    return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
  });

  std::vector<double> cumulative;
  double total = 0;
  for (size_t rank = 0; rank < kept; ++rank) {
    total += std::exp((double(logits[ranked[rank]]) - logits[ranked[0]]) / sampling_.temperature);
    cumulative.push_back(total);
  }
  const auto last = std::lower_bound(cumulative.begin(), cumulative.end(), sampling_.topP * total);
  // The standard's distributions differ between libraries, so a seed would not fix the text.
  const double uniform = std::ldexp(double(random_() >> 11), -53);
  return ranked[std::upper_bound(cumulative.begin(), last, uniform * *last) - cumulative.begin()];
}
