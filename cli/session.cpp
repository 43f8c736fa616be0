#include "session.h"

#include <malloc.h>

#include "frontend/found_files.h"
#include "print.h"
#include "support/text.h"

namespace pirc::cli {
namespace {

void checkNoCompilerFlags(const CompileOptions& options, const TargetFlags& target) {
  const ModelOptions& model = options.model;
  const Optimizations& optimizations = options.lowering.optimizations;
  const std::optional<std::string_view> gpuFlag = firstGpuFlag(target, options);
  const std::pair<bool, std::string_view> flags[] = {
      {!model.shapes.empty(), "--shape"},
      {!model.assumptions.empty(), "--assume"},
      {!model.outputs.empty(), "--outputs"},
      {!model.state.empty(), "--state"},
      {model.rings.has_value(), "--rings"},
      {!model.opLibraries.empty(), "--op-library"},
      {!options.linked.empty(), "--link"},
      {options.lowering.params.has_value(), "--params"},
      {!options.lowering.argmaxOutputs.empty(), "--append-argmax"},
      {options.lowering.dumpDirectory.has_value(), "--dump-ir"},
      {!optimizations.areEnabled(), "-O0"},
      {optimizations.disablesAny(), "--disable-pass"},
      {!target.cpus.empty(), "--cpu"},
      {!target.triple.empty(), "--triple"},
      {target.precision != Precision::Fp32, "--precision"},
      {gpuFlag.has_value(), gpuFlag.value_or("")},
      {target.isCuda(), "--target"}};
  for (const auto& [given, flag] : flags) {
    if (!given) continue;
    throw UsageError(fmt::format("{} does not apply to {}, which is compiled already", flag,
                                 model.model.string()));
  }
}

// Loading a library runs its code, which nobody expects of a file that is named like a model.
void checkNamedAsLibrary(const Path& file) {
  Path name = file.filename();
  // As in libdet.so.1.2
  while (name.has_extension() && toNumber<unsigned>(name.extension().native().substr(1))) {
    name = name.stem();
  }
  if (name.extension() == ".so") return;
  fail(
      "{}: this is compiled code, but by its name not a shared library; give the model itself, or "
      "compile it to a .so",
      file.string());
}

}  // namespace

Literal literalOf(const pirc_tensor& tensor) {
  return {static_cast<DType>(tensor.dtype), Ints(tensor.shape, tensor.shape + tensor.rank),
          std::string(static_cast<const char*>(tensor.data), pirc_tensor_bytes(&tensor))};
}

std::optional<std::string> stageKeyOf(const ExecutionOptions& options) {
  if (!options.keyFile) return std::nullopt;
  constexpr size_t kFarMoreThanAKey = 4096;
  return std::string(trim(withoutByteOrderMark(readFile(*options.keyFile, kFarMoreThanAKey))));
}

Session::Session(const ExecutionOptions& options) : Session(options, Unstarted()) {
  start(options, nullptr);
}

Session::Session(const ExecutionOptions& options, Unstarted) {
  const Path& given = options.compile.model.model;
  FileRoles& files = *options.compile.model.files;
  if (options.keyFile) files.reads(*options.keyFile);
  if (isLibrary(given)) {
    checkNamedAsLibrary(given);
    checkNoCompilerFlags(options.compile, options.target);
    files.reads(given);
    library_.emplace(given);
    if (pirc_model_needs_weights(model()) != 0) {
      checkFoundFile(weightsPathOf(given), given.parent_path(), given, "copy it in");
      files.reads(weightsPathOf(given));
    }
  } else {
    if (!options.target.triple.empty()) {
      throw UsageError("--triple does not apply to a model that is run on this machine");
    }
    const TemporaryDirectory folder;
    CompileOptions compile = options.compile;
    compile.output = folder.path() / "model.so";
    const Target target = resolveTarget(options.target, compile, DefaultMachine::This);
    Progress progress(true);
    compileModel(compile, target, progress);
    // The weights that the compiler has freed would otherwise stay beside the library's.
    malloc_trim(0);
    library_.emplace(compile.output);
  }
}

void Session::start(const ExecutionOptions& options, const pirc_world* world) {
  Options runtime;
  runtime.device_index = options.device;
  runtime.world = world;
  runtime.threads = options.threads;
  runtime.timeout_ms = options.timeoutMs();
  const std::string next = join(options.nextEndpoints, ",");
  const std::string previous = join(options.previousEndpoints, ",");
  const std::optional<std::string> key = stageKeyOf(options);
  runtime.next_endpoints = next.empty() ? nullptr : next.c_str();
  runtime.previous_endpoints = previous.empty() ? nullptr : previous.c_str();
  runtime.stage_key = key ? key->c_str() : nullptr;
  runtime.printer = {[](void* shows, const char* text, const pirc_tensor*) {
                       if (*static_cast<bool*>(shows)) std::fputs(harmless(text).c_str(), stderr);
                     },
                     &showsPrinting_};
  context_.emplace(model(), runtime);
  if (options.seed) context_->setSeed(*options.seed);
  if (pirc_model_needs_weights(model()) != 0) {
    context_->loadWeights(weightsPathOf(options.compile.model.model));
  }
}

std::span<const pirc_tensor_info> Session::inputInfos() const {
  return {pirc_input_info(model(), 0), pirc_input_count(model())};
}

std::vector<Tensor> Session::arrange(NamedInputs& inputs) const {
  const auto names =
      mapTo(inputInfos(), [](const pirc_tensor_info& info) { return std::string(info.name); });
  for (const auto& [name, tensor] : inputs) {
    if (contains(names, name)) continue;
    fail("the model has no input {}; it has {}", inQuotes(name),
         names.empty() ? "none" : join(names, ", ", inQuotes));
  }
  return mapTo(inputInfos(), [&](const pirc_tensor_info& info) {
    const std::string name = info.name;
    const auto found = inputs.find(name);
    if (found == inputs.end()) {
      fail("the input {} is missing; give it with --input {}=FILE.npy", inQuotes(name), name);
    }
    Literal& literal = found->second;
    withErrorContext([&] { return "input " + inQuotes(name); },
                     [&] { literal = convertedTo(static_cast<DType>(info.dtype), literal); });
    Tensor tensor(static_cast<pirc_dtype>(literal.dtype()), literal.shape());
    tensor.data = const_cast<char*>(literal.bytes().data());
    return tensor;
  });
}

}  // namespace pirc::cli
