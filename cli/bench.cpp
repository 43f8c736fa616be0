// `pirc bench`
#include <nlohmann/json.hpp>
#include <random>

#include "local_ranks.h"
#include "print.h"
#include "roofline.h"
#include "support/text.h"
#include "timing.h"

namespace pirc::cli {
namespace {

// For an input that is not given: a batch of one, and a size that image models accept.
constexpr int64_t kDefaultBatch = 1;
constexpr int64_t kDefaultSize = 224;

Ints parseSizes(const std::string& text) {
  return mapTo(splitList(text.substr(1, text.size() - 2)), [&](const std::string& item) {
    const int64_t size = toNumber<int64_t>(item).value_or(-1);
    if (size < 0) throw UsageError(fmt::format("{}: expected sizes, such as [1,3,640,640]", text));
    return size;
  });
}

Ints defaultSizes(const pirc_tensor_info& info) {
  Ints sizes(info.shape, info.shape + info.rank);
  if (!contains(sizes, -1)) return sizes;
  if (sizes.front() == -1) sizes.front() = kDefaultBatch;
  std::ranges::replace(sizes, -1, kDefaultSize);
  tell("timing at {0}={1}; choose with --input '{0}=[...]' or {0}=FILE.npy", info.name,
       listText(sizes));
  return sizes;
}

// Floats are uniform from -1 to 1. Integers are 0, which is a valid index.
Literal madeUpInput(DType dtype, const Ints& sizes) {
  std::vector<double> values(elementCount(sizes));
  std::minstd_rand random;
  std::uniform_real_distribution<double> uniform(-1, 1);
  if (isFloat(dtype)) std::ranges::generate(values, [&] { return uniform(random); });
  return Literal::ofReals(dtype, sizes, values);
}

struct RequestedInputs {
  NamedInputs tensors;
  std::map<std::string, Ints> sizes;
};

RequestedInputs readInputs(const std::vector<std::string>& flags, FileRoles& files) {
  RequestedInputs inputs;
  for (const std::string& flag : flags) {
    const auto [name, value] = nameAndValue(flag);
    if (value.starts_with('[') && value.ends_with(']')) {
      inputs.sizes[name] = parseSizes(value);
    } else {
      addInput(inputs.tensors, name, readTensorFile(value, files));
    }
  }
  return inputs;
}

NamedInputs completeInputs(RequestedInputs requested, const Session& session) {
  NamedInputs& inputs = requested.tensors;
  const auto infos = session.inputInfos();
  for (const auto& [name, sizes] : requested.sizes) {
    // An unknown name is reported when the inputs are arranged.
    const auto info = std::ranges::find(infos, name, &pirc_tensor_info::name);
    const DType dtype = info == infos.end() ? DType::Float32 : static_cast<DType>(info->dtype);
    addInput(inputs, name, madeUpInput(dtype, sizes));
  }
  for (const pirc_tensor_info& info : infos) {
    if (inputs.contains(info.name)) continue;
    addInput(inputs, info.name, madeUpInput(static_cast<DType>(info.dtype), defaultSizes(info)));
  }
  return inputs;
}

struct Measurement {
  NamedInputs inputs;
  int threads = 0;
  std::string instructionSet;
  uint64_t workspaceBytes = 0;
  std::vector<double> milliseconds;
  std::optional<std::vector<KernelProfile>> kernels;
  double peakGigaflops = 0;
  std::map<std::string, double> narrowPeaks;
};

Measurement measure(const BenchOptions& options, Session& session, RequestedInputs requested) {
  Context& context = session.context();

  Measurement result = {.inputs = completeInputs(std::move(requested), session),
                        .threads = pirc_context_threads(context.get()),
                        .instructionSet = pirc_context_instruction_set(context.get())};
  const std::vector<Tensor> inputs = session.arrange(result.inputs);
  const Context::Shapes shapes = context.inferShapes(inputs);
  result.workspaceBytes = shapes.workspaceBytes;
  auto buffers = mapTo(shapes.outputs, [](const Tensor& output) {
    return std::vector<std::byte>(output.byteCount());
  });
  std::vector<Tensor> outputs;
  for (std::vector<std::byte>& buffer : buffers) outputs.push_back(Tensor::into(buffer));

  const auto call = [&] {
    try {
      context.run(inputs, outputs);
    } catch (const Error&) {
      // A cache may have filled up.
      if (pirc_state_count(session.model()) == 0) throw;
      context.resetState();
      context.run(inputs, outputs);
    }
    session.stopPrinting();
  };
  result.milliseconds = timeCalls(call, options.seconds);
  if (options.trace) replaceFiles({{*options.trace, traceCall(session.model(), context, call)}});
  if (options.profile) {
    result.kernels = profileKernels(session.model(), context, call, options.seconds);
    // On a GPU, the limits would take NVRTC, which a compiled library's machine need not have.
    if (pirc_model_device(session.model()) != PIRC_DEVICE_HOST) return result;
    Roofline roofline(context.get());
    result.peakGigaflops = roofline.gigaflops();
    for (KernelProfile& kernel : *result.kernels) {
      kernel.leastMilliseconds = roofline.leastMilliseconds(kernel);
    }
    result.narrowPeaks = roofline.narrowGigaflops();
  }
  return result;
}

// In billions a second.
double rate(int64_t amount, double milliseconds) {
  return milliseconds > 0 ? static_cast<double>(amount) / milliseconds * 1e-6 : 0;
}

void printJson(const Measurement& result) {
  nlohmann::ordered_json json = {{"version", 1},
                                 {"median_ms", quantile(result.milliseconds, 0.5)},
                                 {"min_ms", result.milliseconds.front()},
                                 {"p90_ms", quantile(result.milliseconds, 0.9)},
                                 {"calls", result.milliseconds.size()},
                                 {"threads", result.threads},
                                 {"instruction_set", result.instructionSet},
                                 {"workspace_bytes", result.workspaceBytes}};
  json["inputs"] = json.object();
  for (const auto& [name, tensor] : result.inputs) json["inputs"][name] = tensor.shape();
  if (result.kernels) {
    json["peak_gflop_per_s"] = result.peakGigaflops;
    json["narrow_peaks_gflop_per_s"] = result.narrowPeaks;
    json["kernels"] = mapTo(*result.kernels, [](const KernelProfile& kernel) {
      return nlohmann::ordered_json{{"kind", kernel.kind},
                                    {"ops", kernel.ops},
                                    {"median_ms", kernel.milliseconds},
                                    {"roofline_ms", kernel.leastMilliseconds},
                                    {"tasks", kernel.tasks},
                                    {"flops", kernel.flops},
                                    {"bytes", kernel.bytes},
                                    {"gflop_per_s", rate(kernel.flops, kernel.milliseconds)},
                                    {"gb_per_s", rate(kernel.bytes, kernel.milliseconds)}};
    });
  }
  show("{}\n", json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

void accumulate(KernelProfile& sum, const KernelProfile& kernel) {
  sum.tasks += kernel.tasks;
  sum.flops += kernel.flops;
  sum.bytes += kernel.bytes;
  sum.milliseconds += kernel.milliseconds;
  sum.leastMilliseconds += kernel.leastMilliseconds;
}

void printProfile(const std::vector<KernelProfile>& kernels) {
  KernelProfile total = {.kind = "all"};
  std::map<std::string, std::pair<KernelProfile, size_t>> kinds;
  size_t kindWidth = total.kind.size() + 1;
  for (const KernelProfile& kernel : kernels) {
    auto& [sum, count] = kinds[kernel.kind];
    sum.kind = kernel.kind;
    accumulate(sum, kernel);
    ++count;
    accumulate(total, kernel);
    kindWidth = std::max(kindWidth, kernel.kind.size());
  }
  const auto heading = [&](std::string_view first, std::string_view last) {
    show("\n{:>5} {:>10} {:>6} {:>8} {:>7} {:>5} {:>7}  {:<{}}  {}\n", first, "us", "share",
         "GFLOP/s", "GB/s", "roof", "tasks", "kind", kindWidth, last);
  };
  const auto row = [&](size_t number, const KernelProfile& kernel) {
    const double time = kernel.milliseconds;
    const bool hasRoof = time > 0 && kernel.leastMilliseconds > 0;
    const std::string roof =
        hasRoof ? fmt::format("{:.0f}%", 100 * kernel.leastMilliseconds / time) : "";
    show("{:>5} {:>10.1f} {:>5.1f}% {:>8.1f} {:>7.1f} {:>5} {:>7}  {:<{}}  {}\n", number,
         time * 1e3, time > 0 ? 100 * time / total.milliseconds : 0, rate(kernel.flops, time),
         rate(kernel.bytes, time), roof, kernel.tasks, kernel.kind, kindWidth, kernel.ops);
  };
  heading("step", "ops");
  for (size_t i = 0; i < kernels.size(); ++i) row(i, kernels[i]);

  auto sums = mapTo(kinds, [](const auto& entry) { return entry.second; });
  std::ranges::sort(sums, std::greater(), [](const auto& sum) { return sum.first.milliseconds; });
  heading("steps", "");
  for (const auto& [sum, count] : sums) row(count, sum);
  row(kernels.size(), total);
}

void printText(const Measurement& result) {
  const std::vector<double>& times = result.milliseconds;
  for (const auto& [name, tensor] : result.inputs) {
    show("{}: {}{}\n", name, nameOf(tensor.dtype()), listText(tensor.shape()));
  }
  show("{} on {}, with {} of workspace\n", result.instructionSet, counted(result.threads, "thread"),
       byteSizeText(result.workspaceBytes));
  show("median {:.4g} ms, least {:.4g} ms, 90th percentile {:.4g} ms, of {}\n",
       quantile(times, 0.5), times.front(), quantile(times, 0.9), counted(times.size(), "call"));
  if (result.peakGigaflops > 0) {
    std::string peaks = fmt::format("{:.0f} GFLOP/s", result.peakGigaflops);
    for (const auto& [type, peak] : result.narrowPeaks) {
      peaks += fmt::format(", or {:.0f} in {}", peak, type);
    }
    show("roof: how near a kernel comes to {}, or to a copy of as many bytes\n", peaks);
  }
  if (result.kernels) printProfile(*result.kernels);
}

}  // namespace

int benchCommand(const BenchOptions& options) {
  LocalRanks ranks(options.execution);
  if (ranks.count() > 1 || ranks.hasRemoteRanks()) {
    throw UsageError("bench times one rank alone: several would each stop at another call");
  }
  ExecutionOptions& execution = ranks.options(0);
  ModelOptions& model = execution.compile.model;
  if (isLibrary(model.model)) {
    // Its shapes are settled, so the flag can only choose among them.
    std::ranges::copy(std::exchange(model.shapes, {}), std::back_inserter(execution.inputs));
  }
  if (options.trace) {
    checkReplaceable({&*options.trace, 1});
    model.files->writes(*options.trace);
  }
  RequestedInputs requested = readInputs(execution.inputs, *model.files);
  model.actualShapes = requested.sizes;
  for (const auto& [name, tensor] : requested.tensors) model.actualShapes[name] = tensor.shape();
  // In IR text, the flag leaves a named size open and adds a rule, which the default would break.
  for (const std::string& flag : model.shapes) {
    const size_t equals = flag.rfind("=[");
    if (equals == std::string::npos || !flag.ends_with(']')) continue;
    const std::string name = flag.substr(0, equals), sizes = flag.substr(equals + 1);
    const auto isNumber = [](const std::string& size) {
      return toNumber<uint32_t>(size).has_value();
    };
    if (!model.actualShapes.contains(name) &&
        std::ranges::all_of(splitList(sizes.substr(1, sizes.size() - 2)), isNumber)) {
      requested.sizes[name] = parseSizes(sizes);
    }
  }
  ranks.run([&](size_t, Session& session) {
    (options.json ? printJson : printText)(measure(options, session, std::move(requested)));
  });
  return 0;
}

}  // namespace pirc::cli
