/* The second stage: finishes the ten digits that the first sends, and prints them.
 *   second [HOST:PORT] */
#include "second.h"

#include <pirc/stage.h>
#include <stdio.h>
#include <stdlib.h>

enum { DIGIT_COUNT = 10 };

static const char* print_prediction(void* user, const pirc_stage_result* result) {
  if (result->outputs[0].shape[0] != 1) return "this program takes one image in each message";
  const float* probabilities = result->outputs[0].data;
  int best = 0;
  for (int digit = 1; digit < DIGIT_COUNT; ++digit) {
    if (probabilities[digit] > probabilities[best]) best = digit;
  }
  printf("image of %d: predicted %d with probability %.4f\n", (int)result->sequence, best,
         probabilities[best]);
  if (result->sequence == DIGIT_COUNT - 1) pirc_stage_stop(*(pirc_stage**)user);
  return NULL;
}

static void print_failure(void* user, const char* reason) {
  (void)user;
  fprintf(stderr, "%s\n", reason);
}

static pirc_status serve(pirc_context* context, const char* endpoint) {
  pirc_stage* stage = NULL;
  const pirc_stage_options options = {.struct_size = sizeof options,
                                      .message_name = "digits",
                                      .listen = endpoint,
                                      .on_result = print_prediction,
                                      .on_failure = print_failure,
                                      .user = (void*)&stage};
  pirc_status status = pirc_stage_create(context, &options, &stage);
  if (status == PIRC_OK) {
    printf("Listening on %s\n", pirc_stage_endpoint(stage));
    fflush(stdout);
    status = pirc_stage_serve(stage);
  }
  if (status != PIRC_OK) print_failure(NULL, pirc_stage_error(stage));
  pirc_stage_destroy(stage);
  return status;
}

int main(int argc, char** argv) {
  pirc_context* context = NULL;
  pirc_status status = pirc_context_create(second_model(), NULL, &context);
  if (status != PIRC_OK) print_failure(NULL, pirc_error(context));
  if (status == PIRC_OK) status = serve(context, argc > 1 ? argv[1] : NULL);
  pirc_context_destroy(context);
  return status == PIRC_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
