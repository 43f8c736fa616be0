#include "quantize/executable.h"

#include <utility>

#include "codegen/codegen.h"
#include "driver/pipeline.h"
#include "link/link.h"
#include "link/packed_weights.h"
#include "support/text.h"

namespace pirc::quantizer {
namespace {

constexpr std::string_view kPrintMark = "pirc quantize: ";

// The weights have a file of their own, since a library could hold only 2 GB of them.
void compileTo(const Path& library, const Path& weights, Program program, const Machine& machine) {
  const Target& target = machine.target;
  const std::string name = "model", hash = hashOfFiles({});
  Progress silent(false);
  runPasses(program, choosePasses(target, {}), target, std::nullopt, silent);
  const GeneratedCode code = generateCode(program, target, {.modelName = name}, silent);
  ModelObjects model = {&target.platform, name, code.objects, Rope(), code.usesParts};
  model.objects.push_back(
      weightsObject(code.objects, code.weights, name, hash, WeightsPlace::External));
  replaceFiles({{library, linkModel(model, OutputKind::SharedLibrary, machine.linked)},
                {weights, weightsFile(code.objects, code.weights, hash)}});
}

pirc_tensor viewOf(const Literal& literal) {
  if (literal.shape().size() > PIRC_MAX_RANK) {
    fail("an input has rank {}, but the limit is {}", literal.shape().size(), PIRC_MAX_RANK);
  }
  pirc_tensor view = {.data = const_cast<char*>(literal.bytes().data()),
                      .dtype = static_cast<pirc_dtype>(literal.dtype()),
                      .rank = static_cast<int32_t>(literal.shape().size())};
  std::ranges::copy(literal.shape(), view.shape);
  return view;
}

}  // namespace

void probe(Tensor x, size_t number) {
  x.builder().create("pd_op.print", {x},
                     {{"message", fmt::format("{}{}", kPrintMark, number)}, {"summarize", 0}});
}

Executable::Executable(Program program, const Machine& machine, Observer observer)
    : observer_(std::move(observer)), context_(nullptr, pirc_context_destroy) {
  const TemporaryDirectory folder;
  const Path file = folder.path() / "model.so", weights = folder.path() / "model.weights";
  compileTo(file, weights, std::move(program), machine);
  library_.emplace(file);

  pirc_options options = PIRC_OPTIONS_INIT;
  options.threads = machine.threads;
  if (observer_) options.printer = {print, this};
  pirc_context* context = nullptr;
  const pirc_status status = pirc_context_create(library_->model(), &options, &context);
  context_.reset(context);
  if (status != PIRC_OK || pirc_map_weights(context, weights.c_str()) != PIRC_OK) {
    fail("cannot run the model: {}", pirc_error(context));
  }
}

std::vector<Literal> Executable::run(const Sample& sample) {
  std::vector<pirc_tensor> outputs(pirc_output_count(library_->model()));
  pirc_context* context = context_.get();
  withErrorContext([&] { return sample.file.string(); },
                   [&] {
                     const std::vector<pirc_tensor> inputs = mapTo(sample.inputs, viewOf);
                     if (pirc_set_seed(context, 0) != PIRC_OK ||
                         pirc_run(context, inputs.data(), inputs.size(), outputs.data(),
                                  outputs.size()) != PIRC_OK) {
                       fail("{}", pirc_error(context));
                     }
                   });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  return mapTo(outputs, [](const pirc_tensor& output) {
    return Literal(static_cast<DType>(output.dtype), Ints(output.shape, output.shape + output.rank),
                   std::string(static_cast<const char*>(output.data), pirc_tensor_bytes(&output)));
  });
}

void Executable::print(void* executable, const char* text, const pirc_tensor* value) {
  Executable& self = *static_cast<Executable*>(executable);
  std::string_view rest = text;
  const size_t mark = rest.find(kPrintMark);
  // The model may have prints of its own.
  if (mark == rest.npos || self.failure_) return;
  rest.remove_prefix(mark + kPrintMark.size());
  try {
    self.observer_(toNumber<size_t>(rest.substr(0, rest.find('\n'))).value(), *value);
  } catch (...) {
    self.failure_ = std::current_exception();
  }
}

}  // namespace pirc::quantizer
