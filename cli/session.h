// A compiled model, loaded into this process.
#pragma once

#include <optional>
#include <pirc/runtime.hpp>

#include "execution.h"
#include "inputs.h"
#include "loader/library.h"

namespace pirc::cli {

Literal literalOf(const pirc_tensor& tensor);

// The text of the key file, if there is one.
std::optional<std::string> stageKeyOf(const ExecutionOptions& options);

// The runtime's failures are thrown as `pirc::Error`.
class Session {
 public:
  // Compiles the model first, unless it is a library.
  explicit Session(const ExecutionOptions& options);
  // The same in two steps, for a rank that is told its world.
  struct Unstarted {};
  Session(const ExecutionOptions& options, Unstarted);
  void start(const ExecutionOptions& options, const pirc_world* world);

  const pirc_model* model() const { return library_->model(); }
  Context& context() { return *context_; }
  std::span<const pirc_tensor_info> inputInfos() const;
  void stopPrinting() { showsPrinting_ = false; }

  // Views of `inputs` in the model's order. It converts them to the model's types. A missing or an
  // unknown name is an InputError.
  std::vector<Tensor> arrange(NamedInputs& inputs) const;

 private:
  std::optional<ModelLibrary> library_;
  std::optional<Context> context_;
  bool showsPrinting_ = true;
};

}  // namespace pirc::cli
