/* What a function sees when a compiled model calls out to it.
 *
 * These structs only grow, at their ends. */
#ifndef PIRC_CALL_H
#define PIRC_CALL_H

#include <pirc/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What the compiler knew of the call. It lasts as long as the model. */
typedef struct pirc_attributes {
  int64_t integer_count;
  const int64_t* integers;
  int64_t real_count;
  const double* reals;
  int64_t string_count;
  const char* const* strings;
} pirc_attributes;

/* The tensors are dense and row-major, and last until the function returns. It must not write the
 * operands, and must write all of the results, which overlap nothing. The data of an empty tensor
 * may be NULL. */
typedef struct pirc_call {
  uint64_t struct_size;
  int64_t operand_count;
  const pirc_tensor* operands;
  int64_t result_count;
  const pirc_tensor* results;
  const pirc_attributes* attributes;
  /* For tensors on a GPU: the CUstream on which to put the work. The device's primary context is
   * current. */
  void* stream;
  /* Adds to the message that pirc_error gives if the function fails, as printf would. */
  pirc_context* context;
  __attribute__((format(printf, 2, 3))) void (*say)(pirc_context* context, const char* format, ...);
  /* For the runtime's own functions. */
  void* state;
  int64_t site;
} pirc_call;

/* Any status but PIRC_OK ends the run. */
typedef pirc_status (*pirc_callee)(const pirc_call* call);

#ifdef __cplusplus
}
#endif

#endif
