// Times whole calls, and the kernels within them.
#pragma once

#include <functional>
#include <pirc/runtime.hpp>
#include <string>
#include <vector>

namespace pirc::cli {

// Warms up, then times `call` for about `seconds`. The milliseconds come sorted.
std::vector<double> timeCalls(const std::function<void()>& call, double seconds);

// `fraction` is from 0 to 1.
double quantile(const std::vector<double>& sorted, double fraction);

// One step of a model, with all its launches in a call.
struct KernelProfile {
  std::string kind;
  std::string ops;  // the user's
  int64_t tasks = 0;
  int64_t flops = 0;
  int64_t bytes = 0;
  double milliseconds = 0;       // the median over the calls
  double leastMilliseconds = 0;  // by the roofline, if that has been measured
};

// `call` runs `context`. The steps come in the model's order.
std::vector<KernelProfile> profileKernels(const pirc_model* model, Context& context,
                                          const std::function<void()>& call, double seconds);

// The launches of one call, as JSON that chrome://tracing and Perfetto open.
std::string traceCall(const pirc_model* model, Context& context, const std::function<void()>& call);

}  // namespace pirc::cli
