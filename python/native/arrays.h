// Python's arrays, whether NumPy's or any that speak DLPack, as the runtime's tensors.
#pragma once

#include <nanobind/ndarray.h>
#include <pirc/runtime.h>

#include <string>

namespace pirc::python {

namespace nb = nanobind;

// A tensor, and what keeps its memory alive.
struct Borrowed {
  pirc_tensor tensor;
  nb::ndarray<nb::ro> array;
};

enum class Access { Read, Write };

// Never copies. Messages call the array by its `role`, such as `input`, and its `name`.
Borrowed borrowArray(nb::handle object, Access access, const char* role, const char* name);

// A new array on the host with the type and shape of `tensor`, which is pointed at it. It is
// NumPy's unless NumPy lacks the type.
nb::object allocateArray(pirc_tensor& tensor);

}  // namespace pirc::python
