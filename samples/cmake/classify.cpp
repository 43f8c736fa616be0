// Reads one handwritten digit, through the C++ wrapper.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <pirc/runtime.hpp>

#include "../digits/examples.h"
#include "digits.h"

int main() {
  constexpr int kShown = 7;
  try {
    pirc::Context context(digits_model());
    const pirc::Span<const float> pixels(&examples[kShown][0][0], 64);
    const auto outputs = context.run({pirc::Tensor(pixels, {1, 1, 8, 8})});

    const pirc::Span<const float> probabilities = outputs[0].values<float>();
    const float* best = std::max_element(probabilities.begin(), probabilities.end());
    const auto digit = best - probabilities.begin();
    std::printf("image of %d: predicted %td with probability %.4f\n", kShown, digit, *best);
    return digit == kShown ? EXIT_SUCCESS : EXIT_FAILURE;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return EXIT_FAILURE;
  }
}
