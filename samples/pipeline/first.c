/* The first stage: starts on ten handwritten digits, and leaves the rest to the second.
 *   first [HOST:PORT] */
#include "first.h"

#include <pirc/runtime.h>
#include <stdio.h>
#include <stdlib.h>

#include "../digits/examples.h"

int main(int argc, char** argv) {
  pirc_options options = PIRC_OPTIONS_INIT;
  options.next_endpoints = argc > 1 ? argv[1] : NULL;
  options.timeout_ms = 30000;

  pirc_context* context = NULL;
  pirc_status status = pirc_context_create(first_model(), &options, &context);
  for (int digit = 0; digit < 10 && status == PIRC_OK; ++digit) {
    const pirc_tensor image = {
        .data = examples[digit], .dtype = PIRC_FLOAT32, .rank = 4, .shape = {1, 1, 8, 8}};
    status = pirc_run(context, &image, 1, NULL, 0);
  }
  if (status != PIRC_OK) fprintf(stderr, "%s: %s\n", pirc_status_text(status), pirc_error(context));
  pirc_context_destroy(context);
  return status == PIRC_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
