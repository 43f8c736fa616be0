// The builder and the op declarations. `pirc.Program` and `pirc.ops` wrap them.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "bindings.h"
#include "ops/external.h"
#include "ops/paddle/declaration.h"
#include "program_builder.h"
#include "support/files.h"
#include "support/text.h"
#include "symbolic/parse.h"

namespace pirc::python {
namespace {

DType computableType(const std::string& name) {
  const std::optional<DType> dtype = dtypeNamed(name);
  if (!dtype || !isComputable(*dtype)) fail("pirc computes nothing in the type {}", name);
  return *dtype;
}

Literal literalOf(nb::handle array) {
  const Borrowed borrowed = borrowArray(array, Access::Read, "the constant", "value");
  const pirc_tensor& tensor = borrowed.tensor;
  if (tensor.device != PIRC_DEVICE_HOST) fail("a constant must be in the host's memory");
  return {static_cast<DType>(tensor.dtype), Ints(tensor.shape, tensor.shape + tensor.rank),
          std::string(static_cast<const char*>(tensor.data), tensor.bytes)};
}

// An element type or a formula, which Python would not tell from a string, is a tagged pair.
Attribute toAttribute(const ProgramBuilder& builder, nb::handle value) {
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string>(value);
  if (int64_t number = 0; nb::isinstance<nb::int_>(value)) {
    if (!nb::try_cast(value, number)) fail("{} does not fit in 64 bits", nb::str(value).c_str());
    return number;
  }
  if (nb::isinstance<nb::tuple>(value)) {
    const auto [tag, text] = nb::cast<std::pair<std::string, std::string>>(value);
    return tag == "dtype" ? Attribute(computableType(text)) : Attribute(builder.size(text));
  }
  if (!nb::isinstance<nb::list>(value)) return literalOf(value);
  Attribute::List items;
  for (const nb::handle item : value) items.push_back(toAttribute(builder, item));
  return items;
}

nb::object fromAttribute(const Attribute& value) {
  if (value.is<bool>()) return nb::cast(value.asBool());
  if (value.is<int64_t>()) return nb::cast(value.asInt());
  if (value.is<double>()) return nb::cast(value.asReal());
  if (value.is<DType>()) return nb::cast(std::string(nameOf(value.asDType())));
  if (value.is<std::string>()) return nb::cast(value.asString());
  return nb::tuple(nb::cast(mapTo(value.asList(), fromAttribute)));
}

void bindSignatures(nb::module_& module) {
  using paddle::Argument, paddle::Result, paddle::Signature;
  nb::class_<Argument>(module, "Argument")
      .def_ro("name", &Argument::name)
      .def_ro("type", &Argument::type)
      .def_ro("optional", &Argument::optional)
      .def_ro("operand_index", &Argument::operandIndex)
      .def_prop_ro("default", [](const Argument& self) {
        return self.defaultValue ? fromAttribute(*self.defaultValue) : nb::none();
      });
  nb::class_<Result>(module, "Result")
      .def_ro("name", &Result::name)
      .def_ro("is_list", &Result::isList);
  nb::class_<Signature>(module, "Signature")
      .def_ro("text", &Signature::text)
      .def_ro("arguments", &Signature::arguments)
      .def_ro("results", &Signature::results)
      .def_ro("operand_count", &Signature::operandCount);
}

std::map<std::string, paddle::Signature> signaturesOf(const ProgramBuilder& builder) {
  std::map<std::string, paddle::Signature> signatures;
  for (const OpInfo* info : builder.program().registry().ops()) {
    const auto* declaration = info->find<paddle::Declaration>();
    if (declaration != nullptr) signatures.emplace(info->name(), declaration->signature);
  }
  return signatures;
}

}  // namespace

void bindBuilder(nb::module_& module) {
  bindSignatures(module);
  module.def("normal_form", [](const std::string& formula) {
    return parseDimExpr(formula, [](std::string_view name) { return DimExpr::symbol(name); }).str();
  });
  module.def("replace_file",
             [](const Path& path, std::string text) { replaceFiles({{path, std::move(text)}}); });
  nb::class_<ProgramBuilder>(module, "Builder")
      .def(nb::init<std::string, std::vector<Path>>())
      .def("signatures", signaturesOf)
      .def("add_input",
           [](ProgramBuilder& self, const std::string& name, const std::string& dtype,
              const std::vector<std::string>& sizes) {
             return self.addInput(name, computableType(dtype), sizes);
           })
      .def("add_output", &ProgramBuilder::addOutput)
      .def("read_state", &ProgramBuilder::readState)
      .def("write_state", &ProgramBuilder::writeState)
      .def("assume", &ProgramBuilder::assume)
      .def("append",
           [](ProgramBuilder& self, const std::string& name, const Terms& operands,
              const std::map<std::string, nb::object>& given, size_t resultCount,
              const std::string& site) {
             Attributes attributes;
             for (const auto& [key, value] : given) {
               attributes.emplace(key, toAttribute(self, value));
             }
             return self.append(name, operands, std::move(attributes), resultCount, site);
           })
      .def("branch", &ProgramBuilder::branch)
      .def("loop", &ProgramBuilder::loop)
      .def("differentiate", &ProgramBuilder::differentiate)
      .def("dtype", [](const ProgramBuilder& self,
                       Handle value) { return std::string(nameOf(self.dtypeOf(value))); })
      .def("shape",
           [](const ProgramBuilder& self, Handle value) {
             return mapTo(self.shapeOf(value), std::mem_fn(&DimExpr::str));
           })
      .def("rules",
           [](const ProgramBuilder& self) {
             return mapTo(self.program().shapes.rules(), [](const Rule& rule) {
               return std::pair(rule.condition.str(), rule.source);
             });
           })
      .def("has_effects",
           [](const ProgramBuilder& self) {
             return std::ranges::any_of(self.program().body(), hasEffects);
           })
      .def("text", &ProgramBuilder::text);
}

}  // namespace pirc::python
