#include <nlohmann/json.hpp>

#include "ir/text.h"
#include "shapes/forms.h"
#include "support/text.h"

namespace pirc {
namespace {

using Json = nlohmann::ordered_json;

Json dimsJson(const Dims& dims) { return mapTo(dims, std::mem_fn(&DimExpr::str)); }

Json tensorJson(const ShapeDump::Tensor& tensor) {
  const Type& type = tensor.type;
  return {{"name", tensor.name},
          {"dtype", nameOf(type.dtype)},
          {"shape", dimsJson(type.shape)},
          {"data", type.data ? dimsJson(*type.data) : Json()}};
}

Json symbolJson(const ShapeDump::Symbol& symbol) {
  Json json = {{"name", symbol.name}, {"origin", nameOf(symbol.origin)}};
  if (symbol.derivation) {
    json["size"] = symbol.derivation->size.str();
    json["scale"] = symbol.derivation->scale;
  }
  return json;
}

Json ruleJson(const Rule& rule) { return {{"expr", rule.condition.str()}, {"op", rule.source}}; }

Json outputJson(const ShapeDump::Output& output) {
  Json json = tensorJson(output);
  json["value"] = output.value;
  return json;
}

Json valueJson(const ShapeDump::Result& value) {
  Json json = tensorJson(value);
  json["op"] = value.op();
  json["operands"] = value.operands;
  json["place"] = value.location.place;
  if (!value.location.label.empty()) json["label"] = value.location.label;
  return json;
}

std::string compact(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// An entry a line, so that a stored dump diffs well.
template <typename Item, typename ToJson>
std::string section(std::string_view key, const std::vector<Item>& items, const ToJson& toJson) {
  return fmt::format(",\n \"{}\": [{}]", key, join(items, ",", [&](const Item& item) {
                       return "\n  " + compact(toJson(item));
                     }));
}

}  // namespace

std::string formatAsJson(const ShapeDump& dump) {
  return fmt::format(
      "{{\"version\": {},\n \"model\": {}{}{}{}{}{}}}\n", kShapeDumpVersion, compact(dump.model),
      section("symbols", dump.symbols, symbolJson), section("constraints", dump.rules, ruleJson),
      section("inputs", dump.inputs, tensorJson), section("outputs", dump.outputs, outputJson),
      section("values", dump.values, valueJson));
}

}  // namespace pirc
