/* The mean of each plane of an image. by_function.pir has pirc check the types and shapes. */
#include <pirc/call.h>

pirc_status gap_forward(const pirc_call* call) {
  const pirc_tensor* image = &call->operands[0];
  const int64_t planes = image->shape[0] * image->shape[1];
  const int64_t pixels = image->shape[2] * image->shape[3];
  const float* x = image->data;
  float* means = call->results[0].data;
  for (int64_t plane = 0; plane < planes; ++plane) {
    double sum = 0;
    for (int64_t i = 0; i < pixels; ++i) sum += x[plane * pixels + i];
    means[plane] = (float)(sum / (double)pixels);
  }
  return PIRC_OK;
}
