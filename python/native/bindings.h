// The parts of the module `pirc._native`.
#pragma once

#include <nanobind/nanobind.h>

namespace pirc::python {

void bindRunOptions(nanobind::module_& module);
void bindModel(nanobind::module_& module);
void bindBuilder(nanobind::module_& module);

}  // namespace pirc::python
