// <pirc/runtime.h> for C++17 and later: a context that frees itself, typed views, and exceptions.
//
//   pirc::Context context(digits_model());
//   const auto outputs = context.run({pirc::Tensor(pixels, {1, 1, 8, 8})});
//   for (float probability : outputs[0].values<float>()) ...
#pragma once

#include <pirc/runtime.h>

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace pirc {
inline namespace abi1 {

class Error : public std::runtime_error {
 public:
  Error(pirc_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  pirc_status status() const noexcept { return status_; }

 private:
  pirc_status status_;
};

// Contiguous elements that something else owns. It is made from an array, a vector or a std::span,
// and, as an argument, from a braced list.
template <typename T>
class Span {
 public:
  Span() = default;
  template <typename Pointer, typename = std::enable_if_t<std::is_pointer_v<Pointer>>>
  Span(Pointer first, size_t count) : data_(first), size_(count) {}
  template <typename Range, typename = std::enable_if_t<std::is_convertible_v<
                                decltype(std::data(std::declval<Range&>())), T*>>>
  Span(Range&& range) : Span(std::data(range), std::size(range)) {}
  Span(const std::initializer_list<std::remove_const_t<T>>& list)
      : Span(list.begin(), list.size()) {}

  T* data() const { return data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](size_t index) const { return data_[index]; }

 private:
  T* data_ = nullptr;
  size_t size_ = 0;
};

template <typename Element>
constexpr pirc_dtype dtypeOf() {
  using T = std::remove_cv_t<Element>;
  constexpr bool kSigned = std::is_integral_v<T> && std::is_signed_v<T>;
  constexpr pirc_dtype kDtype = std::is_same_v<T, float>     ? PIRC_FLOAT32
                                : std::is_same_v<T, double>  ? PIRC_FLOAT64
                                : std::is_same_v<T, bool>    ? PIRC_BOOL
                                : std::is_same_v<T, uint8_t> ? PIRC_UINT8
                                : kSigned && sizeof(T) == 1  ? PIRC_INT8
                                : kSigned && sizeof(T) == 2  ? PIRC_INT16
                                : kSigned && sizeof(T) == 4  ? PIRC_INT32
                                : kSigned && sizeof(T) == 8  ? PIRC_INT64
                                                             : 0;
  static_assert(kDtype != 0, "no model takes elements of this type");
  return kDtype;
}

// A view of a tensor, with the fields of a pirc_tensor.
struct Tensor : pirc_tensor {
  // An output that a run puts in the context's memory.
  Tensor() : pirc_tensor{} {}

  // An input. The run checks that `elements` are enough for `sizes`.
  template <typename Range, typename Pointer = decltype(std::data(std::declval<const Range&>()))>
  Tensor(const Range& elements, Span<const int64_t> sizes)
      : Tensor(dtypeOf<std::remove_pointer_t<Pointer>>(), sizes) {
    data = std::empty(elements) ? nullptr
                                : const_cast<void*>(static_cast<const void*>(std::data(elements)));
    bytes = std::size(elements) * sizeof *std::data(elements);
  }

  // A type and shape alone, for Context::inferShapes.
  Tensor(pirc_dtype type, Span<const int64_t> sizes) : Tensor() {
    if (sizes.size() > PIRC_MAX_RANK) {
      throw Error(PIRC_INVALID_INPUT, "a tensor has rank " + std::to_string(sizes.size()) +
                                          ", but the limit is " + std::to_string(PIRC_MAX_RANK));
    }
    dtype = type;
    rank = static_cast<int32_t>(sizes.size());
    std::copy(sizes.begin(), sizes.end(), shape);
  }

  // An output that a run writes into `buffer`.
  template <typename Range>
  static Tensor into(Range& buffer) {
    Tensor output;
    output.data = std::data(buffer);
    output.bytes = std::size(buffer) * sizeof *std::data(buffer);
    return output;
  }

  Span<const int64_t> sizes() const { return {shape, static_cast<size_t>(rank)}; }
  size_t byteCount() const { return pirc_tensor_bytes(this); }

  template <typename T>
  Span<const T> values() const {
    if (dtype != dtypeOf<T>()) {
      throw Error(PIRC_INVALID_ARGUMENT, std::string("the tensor has type ") +
                                             pirc_dtype_name(dtype) + ", not " +
                                             pirc_dtype_name(dtypeOf<T>()));
    }
    return {static_cast<const T*>(data), data == nullptr ? 0 : byteCount() / sizeof(T)};
  }
};
static_assert(sizeof(Tensor) == sizeof(pirc_tensor), "arrays of the two must be alike");

struct Options : pirc_options {
  Options() : pirc_options(PIRC_OPTIONS_INIT) {}
};

// Every method that can fail throws an Error, and leaves the context usable.
class Context {
 public:
  explicit Context(const pirc_model* model, const pirc_options& options = Options())
      : outputs_(pirc_output_count(model)) {
    pirc_context* made = nullptr;
    const pirc_status status = pirc_context_create(model, &options, &made);
    context_.reset(made);
    check(status);
  }

  pirc_context* get() const noexcept { return context_.get(); }

  void loadWeights(const std::string& path) { check(pirc_load_weights(get(), path.c_str())); }
  void mapWeights(const std::string& path) { check(pirc_map_weights(get(), path.c_str())); }
  void shareWeights(const Context& source) { check(pirc_share_weights(get(), source.get())); }
  void setWeights(Span<const std::byte> file) {
    check(pirc_set_weights(get(), file.data(), file.size()));
  }

  struct Shapes {
    std::vector<Tensor> outputs;
    uint64_t workspaceBytes = 0;
  };
  Shapes inferShapes(Span<const Tensor> inputs) {
    Shapes shapes{std::vector<Tensor>(outputs_.size())};
    check(pirc_infer_shapes(get(), inputs.data(), inputs.size(), shapes.outputs.data(),
                            shapes.outputs.size(), &shapes.workspaceBytes));
    return shapes;
  }

  // The results are the context's, and last until its next run.
  Span<const Tensor> run(Span<const Tensor> inputs) {
    run(inputs, outputs_);
    return outputs_;
  }
  void run(Span<const Tensor> inputs, Span<Tensor> outputs) {
    check(pirc_run(get(), inputs.data(), inputs.size(), outputs.data(), outputs.size()));
  }

  Span<const Tensor> runAsync(Span<const Tensor> inputs) {
    runAsync(inputs, outputs_);
    return outputs_;
  }
  void runAsync(Span<const Tensor> inputs, Span<Tensor> outputs) {
    check(pirc_run_async(get(), inputs.data(), inputs.size(), outputs.data(), outputs.size()));
  }
  void waitForStages(int64_t pending) { check(pirc_wait_for_stages(get(), pending)); }

  void wait() { check(pirc_wait(get())); }
  void setStream(void* stream) { check(pirc_set_stream(get(), stream)); }

  // With `value` left out, it gives the type and shape alone.
  Tensor getState(size_t index, Tensor value = {}) {
    check(pirc_get_state(get(), index, &value));
    return value;
  }
  void setState(size_t index, const Tensor& value) { check(pirc_set_state(get(), index, &value)); }
  void resetState() { check(pirc_reset_state(get())); }
  void setSeed(uint64_t seed) { check(pirc_set_seed(get(), seed)); }

  void cancel() noexcept { pirc_cancel(get()); }
  void setWorkspace(Span<std::byte> memory) {
    check(pirc_set_workspace(get(), memory.data(), memory.size()));
  }
  void releaseMemory() noexcept { pirc_release_memory(get()); }

 private:
  struct Destroy {
    void operator()(pirc_context* context) const noexcept { pirc_context_destroy(context); }
  };

  void check(pirc_status status) const {
    if (status != PIRC_OK) throw Error(status, pirc_error(get()));
  }

  std::unique_ptr<pirc_context, Destroy> context_;
  std::vector<Tensor> outputs_;
};

}  // namespace abi1
}  // namespace pirc
