/* Calls a model as a C program would, for call_overhead.py to compare Python's calls with. */
#include <pirc/runtime.h>

pirc_status pirc_run_repeatedly(pirc_context* context, const pirc_tensor* inputs,
                                size_t input_count, pirc_tensor* outputs, size_t output_count,
                                size_t calls) {
  pirc_status status = PIRC_OK;
  for (size_t i = 0; i < calls && status == PIRC_OK; ++i) {
    status = pirc_run(context, inputs, input_count, outputs, output_count);
  }
  return status;
}
