#include "roofline.h"

#include <bit>

#include "plan/step_kinds.h"
#include "target/names/names.h"

namespace pirc::cli {
namespace {

// Its weights stay in the first-level cache, and so many rows for each thread in the second.
constexpr std::string_view kMatmul = R"(pir 1
program(%x: {left}[N, {depth}]) {{
  %w = prim.constant() {{value = dense<{right}[{depth}, {columns}]>"{weights}"}}
  %y = prim.matmul(%x, %w) {{accumulator = {accumulator}}}
  builtin.output(%y) {{names = ["y"]}}
}})";
constexpr int64_t kRowBytes = 384, kColumns = 64, kRowsForThread = 576;

constexpr std::string_view kCopy = R"(pir 1
program(%x: float32[N]) {
  builtin.output(%x) {names = ["y"]}
})";
constexpr int64_t kSmallestCopy = 1 << 10, kLargestCopy = 1 << 28;

Session compiled(ExecutionOptions options, std::string_view program) {
  const TemporaryDirectory folder;
  options.compile.model.model = folder.path() / "probe.pir";
  writeFile(options.compile.model.model, program);
  return Session(options);
}

KernelProfile lastKernelOf(Session& session, const std::vector<Tensor>& inputs) {
  constexpr double kSeconds = 0.03;
  const auto call = [&] { session.context().run(inputs); };
  return profileKernels(session.model(), session.context(), call, kSeconds).back();
}

ExecutionOptions optionsLike(const pirc_context* context) {
  ExecutionOptions options = {.threads = pirc_context_threads(context)};
  // A context names only its level. At this machine's own, the dot products count too.
  const std::string level = pirc_context_instruction_set(context);
  const InstructionSet native = instructionSetsNamed({"native"}, hostPlatform()).front();
  if (level.starts_with("x86-64") && level != native.level.name) options.target.cpus = {level};
  return options;
}

double matmulGigaflops(const ExecutionOptions& options, const ContractionTypes& types) {
  // Bytes of 0x3c and 0x3d make small, ordinary numbers of every type.
  std::string weights;
  while (std::ssize(weights) < 2 * kRowBytes * kColumns) weights += "3c3c3c3c3d3d3d3d";
  const int64_t depth = kRowBytes / static_cast<int64_t>(sizeOf(types.left));
  using fmt::arg;
  Session multiplier = compiled(
      options, fmt::format(kMatmul, arg("left", nameOf(types.left)), arg("depth", depth),
                           arg("right", nameOf(types.right)), arg("columns", kColumns),
                           arg("weights", weights), arg("accumulator", nameOf(types.accumulator))));
  const int64_t rows = kRowsForThread * options.threads;
  std::vector<char> bytes(rows * kRowBytes, 0x3c);
  Tensor left(static_cast<pirc_dtype>(types.left), Ints{rows, depth});
  left.data = bytes.data();
  const KernelProfile matmul = lastKernelOf(multiplier, {left});
  return static_cast<double>(matmul.flops) / matmul.milliseconds * 1e-6;
}

}  // namespace

Roofline::Roofline(const pirc_context* context)
    : options_(optionsLike(context)),
      copier_(compiled(options_, kCopy)),
      gigaflops_(matmulGigaflops(options_, {DType::Float32, DType::Float32, DType::Float32})) {}

double Roofline::gigaflopsFor(std::string_view kind) {
  using enum DType;
  const DType activations = portableTarget(hostPlatform(), Device::Cpu).quantizedActivationType();
  const std::pair<std::string_view, ContractionTypes> narrow[] = {
      {kInt8Kind, {activations, Int8, Int32}}, {kBFloat16Kind, {BFloat16, BFloat16, Float32}}};
  // A chain may mix types, and is no faster than the fastest.
  double fastest = gigaflops_;
  for (const auto& [name, types] : narrow) {
    if (kind.find(name) == std::string_view::npos) continue;
    const auto [known, isNew] = narrowGigaflops_.try_emplace(std::string(name));
    if (isNew) known->second = matmulGigaflops(options_, types);
    fastest = std::max(fastest, known->second);
  }
  return fastest;
}

double Roofline::copyMilliseconds(int64_t bytes) {
  const auto measured = static_cast<int64_t>(
      std::bit_floor<uint64_t>(std::clamp(bytes, kSmallestCopy, kLargestCopy)));
  const auto [known, isNew] = copies_.try_emplace(measured);
  if (isNew) {
    const std::vector<float> ones(measured / 2 / sizeof(float), 1);
    known->second = lastKernelOf(copier_, {Tensor(ones, {std::ssize(ones)})}).milliseconds;
  }
  return known->second * static_cast<double>(bytes) / static_cast<double>(measured);
}

double Roofline::leastMilliseconds(const KernelProfile& kernel) {
  return std::max(static_cast<double>(kernel.flops) * 1e-6 / gigaflopsFor(kernel.kind),
                  copyMilliseconds(kernel.bytes));
}

}  // namespace pirc::cli
