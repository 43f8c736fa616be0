#include "arrays.h"

#include <algorithm>

#include "support/error.h"

namespace pirc::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr nb::dlpack::dtype element(Code code, uint8_t bits) {
  return {static_cast<uint8_t>(code), bits, 1};
}

// In the order of pirc_dtype, from PIRC_BOOL.
constexpr nb::dlpack::dtype kElements[] = {element(Code::Bool, 8),   element(Code::Int, 8),
                                           element(Code::UInt, 8),   element(Code::Int, 16),
                                           element(Code::Int, 32),   element(Code::Int, 64),
                                           element(Code::Float, 16), element(Code::Bfloat, 16),
                                           element(Code::Float, 32), element(Code::Float, 64)};

bool isDense(const nb::ndarray<nb::ro>& array) {
  int64_t stride = 1;
  for (size_t axis = array.ndim(); axis-- > 0;) {
    if (array.shape(axis) != 1 && array.stride(axis) != stride) return array.size() == 0;
    stride *= array.shape_ptr()[axis];
  }
  return true;
}

[[noreturn]] void failOnElements(nb::handle object, const std::string& what) {
  fail("{} has type {}, which no model takes", what,
       nb::str(nb::getattr(object, "dtype", object.type())).c_str());
}

[[noreturn]] void failToImport(nb::handle object, const std::string& what) {
  if (nb::hasattr(object, "__dlpack__")) {
    try {
      object.attr("__dlpack__")();
    } catch (const nb::python_error& error) {
      fail("{} cannot be shared: {}", what, nb::str(error.value()).c_str());
    }
  }
  throw nb::type_error(fmt::format("{} must be a NumPy array or a DLPack tensor, not {}", what,
                                   nb::inst_name(object).c_str())
                           .c_str());
}

}  // namespace

Borrowed borrowArray(nb::handle object, Access access, const char* role, const char* name) {
  const auto what = [&] { return fmt::format("{} \"{}\"", role, name); };
  Borrowed borrowed = {};
  auto& [tensor, array] = borrowed;
  if (nb::ndarray<> writable; access == Access::Write && nb::try_cast(object, writable, false)) {
    array = nb::ndarray<nb::ro>(writable);
  } else if (object.is_none() || !nb::try_cast(object, array, false)) {
    failToImport(object, what());
  } else if (access == Access::Write) {
    fail("{} is read-only", what());
  }

  const auto* type = std::ranges::find(kElements, array.dtype());
  if (type == std::end(kElements)) failOnElements(object, what());
  if (array.ndim() > PIRC_MAX_RANK) {
    fail("{} has rank {}, but the limit is {}", what(), array.ndim(), PIRC_MAX_RANK);
  }
  if (!isDense(array)) {
    fail("{} is not dense and row-major, and pirc makes no copy; see numpy.ascontiguousarray",
         what());
  }
  if (array.device_type() == nb::device::cuda::value ||
      array.device_type() == nb::device::cuda_managed::value) {
    tensor.device = PIRC_DEVICE_CUDA;
    tensor.device_index = array.device_id();
  } else if (array.device_type() != nb::device::cpu::value &&
             array.device_type() != nb::device::cuda_host::value) {
    fail("{} is on a device of DLPack's type {}, which is neither the host nor CUDA", what(),
         array.device_type());
  }
  tensor.data = const_cast<void*>(array.data());
  tensor.bytes = array.nbytes();
  tensor.dtype = PIRC_BOOL + (type - kElements);
  tensor.rank = static_cast<int32_t>(array.ndim());
  std::copy_n(array.shape_ptr(), array.ndim(), tensor.shape);
  return borrowed;
}

nb::object allocateArray(pirc_tensor& tensor) {
  const bool isNumpys = tensor.dtype != PIRC_BFLOAT16;
  nb::list shape;
  for (int32_t axis = 0; axis < tensor.rank; ++axis) shape.append(tensor.shape[axis]);
  nb::object array = nb::module_::import_("numpy").attr("empty")(
      shape, isNumpys ? pirc_dtype_name(tensor.dtype) : "uint16");
  tensor.data = nb::cast<nb::ndarray<>>(array, false).data();
  tensor.bytes = pirc_tensor_bytes(&tensor);
  tensor.flags = 0;
  if (isNumpys) return array;
  size_t sizes[PIRC_MAX_RANK];
  std::copy_n(tensor.shape, tensor.rank, sizes);
  return nb::ndarray<nb::array_api>(tensor.data, tensor.rank, sizes, array, nullptr,
                                    kElements[tensor.dtype - PIRC_BOOL], nb::device::cpu::value)
      .cast();
}

}  // namespace pirc::python
