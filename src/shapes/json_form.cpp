#include <nlohmann/json.hpp>

#include "ir/text.h"
#include "shapes/forms.h"
#include "shapes/stored.h"
#include "support/text.h"
#include "symbolic/parse.h"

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
    json["scale"] = symbol.derivation->scale.value();
    json["dtype"] = nameOf(symbol.derivation->scale.dtype());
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

// ---- Reading

std::string textAt(const Json& json, const char* key) { return json.at(key).get<std::string>(); }

DimExpr readSize(const Json& json) { return parseDimExpr(json.get<std::string>(), storedSymbol); }

ShapeDump::Tensor readTensor(const Json& json) {
  Type type = Type::tensor(storedDType(textAt(json, "dtype")), mapTo(json.at("shape"), readSize));
  if (!json.at("data").is_null()) type.data = mapTo(json.at("data"), readSize);
  return {textAt(json, "name"), type};
}

ShapeDump readDumpJson(const Json& json) {
  checkDumpVersion(json.at("version").get<int64_t>());
  ShapeDump dump;
  for (const Json& entry : json.at("symbols")) {
    ShapeDump::Symbol symbol = {textAt(entry, "name"), storedOrigin(textAt(entry, "origin"))};
    if (symbol.origin == SymbolOrigin::Derived) {
      const Scale scale(entry.at("scale").get<double>(), entry.value("dtype", "float32"));
      symbol.derivation = {readSize(entry.at("size")), scale};
    }
    dump.symbols.push_back(symbol);
  }
  for (const Json& entry : json.at("constraints")) {
    dump.rules.push_back({parseCondition(textAt(entry, "expr"), storedSymbol)});
  }
  dump.inputs = mapTo(json.at("inputs"), readTensor);
  for (const Json& entry : json.at("outputs")) {
    dump.outputs.push_back({readTensor(entry), textAt(entry, "value")});
  }
  dump.interfaceOnly = !json.contains("values");
  if (dump.interfaceOnly) return dump;
  for (const Json& entry : json.at("values")) {
    dump.values.push_back({readTensor(entry),
                           {.opType = textAt(entry, "op")},
                           entry.at("operands").get<std::vector<std::string>>()});
  }
  return dump;
}

}  // namespace

std::string formatAsJson(const ShapeDump& dump) {
  return fmt::format(
      "{{\"version\": {},\n \"model\": {}{}{}{}{}{}}}\n", kShapeDumpVersion, compact(dump.model),
      section("symbols", dump.symbols, symbolJson), section("constraints", dump.rules, ruleJson),
      section("inputs", dump.inputs, tensorJson), section("outputs", dump.outputs, outputJson),
      dump.interfaceOnly ? "" : section("values", dump.values, valueJson));
}

ShapeDump parseJsonDump(std::string_view text) {
  try {
    return readDumpJson(Json::parse(text));
  } catch (const Json::parse_error& error) {
    if (error.byte > text.size()) fail("it is truncated: its JSON ends early");
    fail("it is not valid JSON, at byte {}", error.byte);
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    fail("this JSON is not a dump of 'pirc shapes': {}", reason.substr(reason.find("] ") + 2));
  }
}

}  // namespace pirc
