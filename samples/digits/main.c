/* Classifies ten handwritten digits with the model that pirc compiled into digits.o. */
#include <pirc/runtime.h>
#include <stdio.h>
#include <stdlib.h>

#include "digits.h"
#include "examples.h"

enum { DIGIT_COUNT = 10 };

static int likeliest(const float probabilities[DIGIT_COUNT]) {
  int best = 0;
  for (int digit = 1; digit < DIGIT_COUNT; ++digit) {
    if (probabilities[digit] > probabilities[best]) best = digit;
  }
  return best;
}

int main(void) {
  float probabilities[DIGIT_COUNT][DIGIT_COUNT];
  const pirc_tensor input = {
      .data = examples, .dtype = PIRC_FLOAT32, .rank = 4, .shape = {DIGIT_COUNT, 1, 8, 8}};
  pirc_tensor output = {.data = probabilities, .bytes = sizeof probabilities};

  pirc_context* context = NULL;
  pirc_status status = pirc_context_create(digits_model(), NULL, &context);
  if (status == PIRC_OK) status = pirc_run(context, &input, 1, &output, 1);
  if (status != PIRC_OK) fprintf(stderr, "%s: %s\n", pirc_status_text(status), pirc_error(context));
  pirc_context_destroy(context);
  if (status != PIRC_OK) return EXIT_FAILURE;

  int right = 0;
  for (int digit = 0; digit < DIGIT_COUNT; ++digit) {
    const int predicted = likeliest(probabilities[digit]);
    printf("image of %d: predicted %d with probability %.4f\n", digit, predicted,
           probabilities[digit][predicted]);
    right += predicted == digit;
  }
  printf("%d of %d right\n", right, DIGIT_COUNT);
  return right == DIGIT_COUNT ? EXIT_SUCCESS : EXIT_FAILURE;
}
