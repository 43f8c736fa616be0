// The PIR JSON format of Paddle 3, which is in SSA form already.
#include <limits>
#include <nlohmann/json.hpp>

#include "frontend/annotations.h"
#include "frontend/legacy_terms.h"
#include "frontend/translate.h"
#include "ops/builtin.h"
#include "ops/paddle/declaration.h"
#include "support/text.h"

namespace pirc {
namespace {

using Json = nlohmann::json;

// Later versions have only widened attributes, which are read by value.
constexpr int kNewestVersion = 4;
constexpr int kMaxNesting = 400;

// Without the number of its dialect.
std::string tagOf(const Json& node) {
  const auto tag = node.at("#").get<std::string>();
  return tag.substr(tag.find('.') + 1);
}

Type parseType(const Json& node) {
  static const std::map<std::string, DType> kElements = {
      {"t_bool", DType::Bool},      {"t_i8", DType::Int8},     {"t_ui8", DType::UInt8},
      {"t_i16", DType::Int16},      {"t_i32", DType::Int32},   {"t_i64", DType::Int64},
      {"t_index", DType::Int64},    {"t_f16", DType::Float16}, {"t_bf16", DType::BFloat16},
      {"t_f32", DType::Float32},    {"t_f64", DType::Float64}, {"t_c64", DType::Complex64},
      {"t_c128", DType::Complex128}};
  const std::string tag = tagOf(node);
  if (tag == "NULL") return {};
  if (tag == "t_vec") return Type::list(mapTo(node.at("D"), parseType));
  if (tag != "t_dtensor" && tag != "t_selected_rows") return Type::opaque(tag);
  const std::string element = tagOf(node.at("D").at(0));
  if (!kElements.contains(element)) return Type::opaque("tensor of " + element);
  return Type::tensor(kElements.at(element), declaredShape(node.at("D").at(1).get<Ints>()));
}

Attribute plainValue(const Json& node) {
  if (node.is_boolean()) return node.get<bool>();
  if (node.is_number_integer()) return node.get<int64_t>();
  if (node.is_number()) return node.get<double>();
  if (node.is_string()) return node.get<std::string>();
  if (node.is_array()) return mapTo(node, plainValue);
  return node.dump();
}

double nonFinite(const std::string& text) {
  if (text == "INF") return std::numeric_limits<double>::infinity();
  if (text == "-INF") return -std::numeric_limits<double>::infinity();
  if (text == "NaN" || text == "NAN") return std::numeric_limits<double>::quiet_NaN();
  fail("'{}' is not a number", text);
}

// Nothing for an element type that is left undefined.
std::optional<Attribute> parseValue(const Json& node) {
  if (node.contains("VD")) return nonFinite(node.at("VD").get<std::string>());
  const std::string tag = tagOf(node);
  const Json& data = node.at("D");
  if (tag == "a_array") {
    return mapTo(data, [](const Json& item) { return parseValue(item).value_or("undefined"); });
  }
  if (tag == "a_scalar") return plainValue(data.at(1));
  if (tag == "a_dtype") {
    const auto name = data.get<std::string>();
    if (name.starts_with("Undefined")) return std::nullopt;
    if (const std::optional<DType> dtype = dtypeNamed(name)) return *dtype;
  }
  return plainValue(data);
}

Attributes parseAttributes(const Json& op) {
  Attributes attributes;
  for (const Json& entry : op.at("A")) {
    if (std::optional<Attribute> value = parseValue(entry.at("AT"))) {
      attributes.emplace(entry.at("N").get<std::string>(), std::move(*value));
    }
  }
  return attributes;
}

const Attribute& required(const Attributes& attributes, const std::string& name) {
  if (!attributes.contains(name)) fail("the attribute '{}' is missing", name);
  return attributes.at(name);
}

std::string qualifiedName(const Json& op) {
  static const std::map<std::string, std::string> kDialects = {
      {"0", "builtin"}, {"1", "pd_op"}, {"2", "cf"}, {"3", "custom_op"}, {"4", "pd_dist"}};
  const auto tag = op.at("#").get<std::string>();
  const auto dialect = kDialects.find(tag.substr(0, tag.find('.')));
  return fmt::format("{}.{}", dialect == kDialects.end() ? "other" : dialect->second, tagOf(op));
}

// An in-place op overwrites its first operand, unless it has results such as `mean_out` for that.
bool overwritesFirstOperand(const paddle::Signature& signature) {
  return std::ranges::none_of(signature.results,
                              [](const auto& result) { return result.name.ends_with("_out"); });
}

class JsonTranslator {
 public:
  explicit JsonTranslator(Program& program) : program_(program) {}

  void translate(const Json& root) {
    if (!root.contains("base_code") || root.at("base_code").value("magic", "") != "pir") {
      fail("this is JSON, but not a Paddle program");
    }
    const int64_t version = root.at("base_code").at("version").get<int64_t>();
    if (version < 0 || version > kNewestVersion) {
      fail("the program is of PIR version {}, and this pirc reads up to version {}", version,
           kNewestVersion);
    }
    translateOps(root.at("program").at("regions").at(0).at("blocks").at(0), program_.body());
    addOutputs(program_, fetches_);
  }

 private:
  void translateOps(const Json& source, Block& block) {
    const int index = blockCount_++;
    int position = 0;
    for (const Json& op : source.at("ops")) {
      const std::string prefix = index == 0 ? "" : fmt::format("block {}, ", index);
      Location location = {fmt::format("{}op {}", prefix, position++), tagOf(op)};
      withErrorContext([&] { return location.str(); }, [&] { translateOp(op, block, location); });
    }
  }

  void translateOp(const Json& op, Block& block, Location location) {
    if (location.opType == "p") return addParameter(op, block, location);
    const std::string name = qualifiedName(op);
    Attributes attributes = parseAttributes(op);
    const Values operands = mapTo(op.at("I"), [&](const Json& use) { return read(use); });
    if (name == "pd_op.data" || name == "pd_op.feed") return addInput(op, attributes);
    if (name == "pd_op.fetch" && operands.size() == 1 && &block == &program_.body()) {
      return fetches_.push_back({required(attributes, "col").asInt(), operands[0],
                                 required(attributes, "name").asString()});
    }

    const bool inPlace = name.ends_with('_');
    const OpInfo* known = program_.registry().find(name);
    if (known == nullptr && inPlace)
      known = program_.registry().find(name.substr(0, name.size() - 1));
    const OpInfo& info = known != nullptr ? *known : program_.registry().intern(name);
    const auto* declaration = info.find<paddle::Declaration>();
    if (attributes.contains("struct_name")) {
      location.label = attributes.at("struct_name").asString();
    }
    std::erase_if(attributes, [&](const auto& entry) {
      const bool declared = declaration != nullptr && declaration->signature.find(entry.first);
      return !declared && isAnnotation(entry.first, entry.second);
    });
    const auto typeOf = [](const Json& result) { return parseType(result.at("TT")); };
    Operation& created =
        block.insert({&info, operands, attributes, mapTo(op.at("O"), typeOf), location});
    if (op.contains("regions")) translateRegions(op.at("regions"), created);
    for (size_t i = 0; i < created.results().size(); ++i) {
      define(op.at("O").at(i).at("%"), created.result(i));
    }
    if (inPlace && declaration != nullptr && !created.results().empty() &&
        overwritesFirstOperand(declaration->signature) && created.operand(0) != nullptr) {
      overwritten_[created.operand(0)] = created.result();
    }
  }

  void translateRegions(const Json& regions, Operation& owner) {
    const ValueMap outerWrites = overwritten_;
    for (const Json& source : regions) {
      Region& region = owner.regions.emplace_back();
      for (const Json& sourceBlock : source.at("blocks")) {
        Block& block = region.emplace_back();
        for (const Json& argument : sourceBlock.at("args")) {
          define(argument.at("#"), block.addArgument(parseType(argument.at("TT"))));
        }
        translateOps(sourceBlock, block);
        overwritten_ = outerWrites;
      }
    }
  }

  void addParameter(const Json& op, Block& block, Location location) {
    const auto name = op.at("A").at(3).get<std::string>();
    location.opType = "parameter";
    const Operation& parameter = block.insert({&program_.registry().at(kParameterOp),
                                               {},
                                               {{"name", name}},
                                               {parseType(op.at("O").at("TT"))},
                                               location});
    parameter.result()->name = name;
    define(op.at("O").at("%"), parameter.result());
  }

  void addInput(const Json& op, const Attributes& attributes) {
    const std::string& name = required(attributes, "name").asString();
    const Type type = parseType(op.at("O").at(0).at("TT"));
    if (!type.isTensor()) fail("the input '{}' is not a dense tensor", name);
    define(op.at("O").at(0).at("%"), program_.addInput(type, name));
  }

  void define(const Json& idNode, Value* value) {
    const auto id = idNode.get<int64_t>();
    if (id == 0) return;
    if (!values_.emplace(id, value).second) fail("the value %{} is defined twice", id);
    if (value->name.empty()) value->name = fmt::format("%{}", id);
  }

  Value* read(const Json& use) const {
    const auto id = use.at("%").get<int64_t>();
    if (id == 0) return nullptr;
    if (!values_.contains(id)) fail("the value %{} is not defined", id);
    Value* value = values_.at(id);
    while (overwritten_.contains(value)) value = overwritten_.at(value);
    return value;
  }

  Program& program_;
  std::unordered_map<int64_t, Value*> values_;
  ValueMap overwritten_;
  std::vector<Fetch> fetches_;
  int blockCount_ = 0;
};

// The library's message without its `[json.exception...]` prefix.
std::string_view reason(const Json::exception& error) {
  const std::string_view text = error.what();
  return text.substr(text.find("] ") + 2);
}

void checkNesting(const Json& node, int depth = 0) {
  if (depth > kMaxNesting) fail("the JSON is nested past the limit of {}", kMaxNesting);
  if (!node.is_structured()) return;
  for (const Json& child : node) checkNesting(child, depth + 1);
}

}  // namespace

void translateJson(std::string_view text, Program& program) {
  try {
    const Json root = Json::parse(text);
    checkNesting(root);
    JsonTranslator(program).translate(root);
  } catch (const Json::parse_error& error) {
    if (error.byte > text.size()) fail("the program is truncated: its JSON ends early");
    fail("the program is not valid JSON: {:.200}", reason(error));
  } catch (const Json::exception& error) {
    fail("the JSON is not laid out as a Paddle program: {:.200}", reason(error));
  }
}

}  // namespace pirc
