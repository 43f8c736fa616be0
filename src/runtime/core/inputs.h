/* Compares the inputs' types and shapes with those that the model declares. */
#ifndef PIRC_INPUTS_H
#define PIRC_INPUTS_H

#include "context.h"

#pragma GCC visibility push(hidden)

/* Checks the inputs' types and sizes, and sets the symbols that they and the state bind. */
pirc_status pirc_bind_inputs(pirc_context* context, const pirc_tensor* inputs);

typedef struct pirc_place {
  int64_t input; /* the slots count on from the inputs; -1 if there is none */
  int64_t axis;
} pirc_place;
/* The first dimension of an input or a slot that binds `symbol`. */
pirc_place pirc_place_of(const pirc_model* model, int64_t symbol);
/* Says `dimension 2 (H) of input "x" is 100`. */
void pirc_say_dimension(pirc_context* context, pirc_place place, int64_t size);

#pragma GCC visibility pop

#endif
