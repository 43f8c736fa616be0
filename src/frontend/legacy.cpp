// Legacy programs are not in SSA form: ops read and write variables by name, in named slots.
#include <google/protobuf/wire_format_lite.h>

#include <cctype>
#include <set>

#include "frontend/annotations.h"
#include "frontend/legacy_terms.h"
#include "frontend/quantized_weights.h"
#include "frontend/stopped_gradients.h"
#include "frontend/translate.h"
#include "frontend/written_weights.h"
#include "ops/builtin.h"
#include "ops/contractions.h"
#include "ops/control_flow.h"
#include "ops/paddle/declaration.h"
#include "ops/paddle/pipelines.h"
#include "program_desc.pb.h"
#include "support/limits.h"
#include "support/text.h"

namespace pirc {
namespace {

using Names = google::protobuf::RepeatedPtrField<std::string>;
using paddle::Argument;

constexpr std::string_view kAbsent = "@EMPTY@";

bool isFilled(const desc::Slot& slot) {
  return std::ranges::any_of(slot.variables(), [](const auto& name) { return name != kAbsent; });
}

const std::string& onlyVariable(const google::protobuf::RepeatedPtrField<desc::Slot>& slots) {
  if (slots.size() != 1 || slots[0].variables_size() != 1) fail("expected one variable");
  return slots[0].variables(0);
}

std::vector<std::string> variablesIn(const google::protobuf::RepeatedPtrField<desc::Slot>& slots,
                                     std::string_view name) {
  const auto found = std::ranges::find(slots, name, &desc::Slot::name);
  if (found == slots.end()) return {};
  return {found->variables().begin(), found->variables().end()};
}

std::optional<Attribute> findAttribute(const desc::Op& op, std::string_view name) {
  const auto found = std::ranges::find(op.attributes(), name, &desc::Attribute::name);
  return found == op.attributes().end() ? std::nullopt : std::optional(legacyAttribute(*found));
}

int integerAttribute(const desc::Op& op, std::string_view name) {
  const std::optional<Attribute> value = findAttribute(op, name);
  if (!value) fail("the attribute '{}' is missing", name);
  return static_cast<int>(value->asInt());
}

int64_t columnOf(const desc::Op& op) { return integerAttribute(op, "col"); }

// How one legacy op type maps onto a declared op.
struct Spelling {
  const OpInfo* info;
  const paddle::Signature* signature;
  const paddle::LegacyForm* form;

  auto findRename(const std::string& name) const {
    return std::ranges::find(form->renames, name, [](const auto& entry) { return entry.first; });
  }
  std::string ofAttribute(const std::string& name) const {
    return findRename(name) == form->renames.end() ? name : findRename(name)->second;
  }
  std::string ofSlot(const std::string& slot) const {
    // A custom op's slot may end in @VECTOR or @OPTIONAL.
    std::string name = ofAttribute(slot.ends_with("@VECTOR") || slot.ends_with("@OPTIONAL")
                                       ? slot.substr(0, slot.rfind('@'))
                                       : slot);
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    return name;
  }
};

class LegacyTranslator {
 public:
  LegacyTranslator(const desc::Program& source, Program& program)
      : source_(source), program_(program) {
    // In the order of their names, so an op library's `custom_op` counts above `pd_op`.
    for (const OpInfo* info : program.registry().ops()) {
      const auto* declaration = info->find<paddle::Declaration>();
      if (declaration == nullptr) continue;
      for (const paddle::LegacyForm& form : declaration->legacyForms) {
        spellings_.emplace(form.type, Spelling{info, &declaration->signature, &form});
      }
    }
  }

  void translate() {
    block_ = &program_.body();
    for (const desc::Block& block : source_.blocks()) {
      for (const desc::Variable& variable : block.variables()) {
        variables_.emplace(variable.name(), &variable);
      }
    }
    addInputs();
    addParameters();
    translateBlock(0);
    addOutputs(program_, fetches_);
    ValueMap written;
    for (const auto& [name, weight] : weights_) {
      if (stored_.contains(name)) written.emplace(weight, latest_.at(name));
    }
    markStoppedGradients(program_, stopped_);
    keepWrittenWeights(program_, written);
  }

 private:
  void addInputs() {
    std::multimap<int64_t, std::string> feeds;
    for (const desc::Op& op : source_.blocks(0).ops()) {
      if (op.type() == "feed") feeds.emplace(columnOf(op), onlyVariable(op.outputs()));
    }
    hasFeeds_ = !feeds.empty();
    for (const auto& [column, name] : feeds) addInput(name);
  }

  Value* addInput(const std::string& name) {
    if (!typeOf(name).isTensor()) fail("the input '{}' is not a dense tensor", name);
    return write(name, program_.addInput(typeOf(name), name));
  }

  // Used or not, since the weights file holds them all.
  void addParameters() {
    for (const auto& [name, variable] : variables_) {
      if (!variable->persistable() || !typeOf(name).isTensor() || latest_.contains(name)) continue;
      location_ = {"weight " + name, "parameter"};
      weights_[name] = write(
          name,
          insert(kParameterOp, {}, {typeOf(name)}, ParameterSpec{name}.attributes()).result());
    }
  }

  // No op creates a tensor array: it is empty whenever its block is entered.
  void addArrays(const desc::Block& block) {
    for (const desc::Variable& variable : block.variables()) {
      if (!isTensorArray(variable)) continue;
      location_ = {"variable " + variable.name(), "create_array"};
      write(variable.name(), insert("pd_op.create_array", {}, {legacyType(variable)}).result());
    }
  }

  void translateBlock(int index) {
    if (index < 0 || index >= source_.blocks_size() || !visitedBlocks_.insert(index).second) {
      fail("block {} does not exist, or is used twice", index);
    }
    constexpr int kMaxDepth = 100;
    if (++depth_ > kMaxDepth) fail("blocks are nested past the limit of {}", kMaxDepth);
    addArrays(source_.blocks(index));
    int position = 0;
    for (const desc::Op& op : source_.blocks(index).ops()) {
      const std::string prefix = index == 0 ? "" : fmt::format("block {}, ", index);
      const Location location = {fmt::format("{}op {}", prefix, position++), op.type()};
      location_ = location;
      withErrorContext([&] { return location.str(); }, [&] { translateOp(op); });
    }
    --depth_;
  }

  void translateOp(const desc::Op& op) {
    if (op.type() == "feed") return;
    if (op.type() == "fetch" && block_ == &program_.body()) {
      const std::string& name = onlyVariable(op.inputs());
      return fetches_.push_back({columnOf(op), read(name), name});
    }
    if (op.type() == "while") return translateWhile(op);
    if (op.type() == "conditional_block" && findAttribute(op, "is_scalar_condition") == true) {
      return translateConditional(op);
    }
    const auto spelling = spellings_.find(op.type());
    if (spelling == spellings_.end()) return translateUnknown(op);
    translateDeclared(op, spelling->second);
  }

  void translateDeclared(const desc::Op& op, const Spelling& spelling) {
    const paddle::Signature& signature = *spelling.signature;
    OpSpec spec = {
        spelling.info, Values(signature.operandCount), spelling.form->implied, {}, location_};
    std::vector<const desc::Slot*> inputs = mapTo(op.inputs(), [](auto& slot) { return &slot; });
    std::ranges::stable_sort(inputs, {},
                             [&](auto* slot) { return spelling.findRename(slot->name()); });
    for (const desc::Slot* slot : inputs) {
      if (isFilled(*slot)) bind(spec, signature, spelling.ofSlot(slot->name()), slot->variables());
    }
    if (op.type() == "write_to_array") spec.operands[0] = read(onlyVariable(op.outputs()));
    if (op.type() == "send_and_recv") bindSentVariables(spec, signature, op);
    for (const desc::Attribute& attribute : op.attributes()) {
      addAttribute(spec, spelling, attribute);
    }
    while (!spec.operands.empty() && spec.operands.back() == nullptr) spec.operands.pop_back();

    std::vector<const desc::Slot*> outputs(signature.results.size());
    spec.resultTypes.resize(outputs.size());
    for (const desc::Slot& slot : op.outputs()) {
      // XShape only carries a shape to the backward pass.
      if (!isFilled(slot) || slot.name() == "XShape") continue;
      const std::optional<size_t> index = signature.resultIndex(spelling.ofSlot(slot.name()));
      if (!index || (!signature.results[*index].isList && slot.variables_size() > 1)) {
        spec.attributes.emplace("output " + slot.name(), slot.variables(0));
        continue;
      }
      outputs[*index] = &slot;
      const std::vector<Type> types = typesOf(slot.variables());
      spec.resultTypes[*index] = signature.results[*index].isList ? Type::list(types) : types[0];
    }
    const Operation& created = block_->insert(std::move(spec));
    const auto& declaration = *created.find<paddle::Declaration>();
    const bool isTraining = declaration.updatesStatistics(created.attributes);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == nullptr) continue;
      writeSlot(*outputs[i], created.result(i));
      if (isTraining ||
          std::ranges::count(declaration.statistics, i, &paddle::Statistic::result) == 0) {
        stored_.insert(outputs[i]->variables().begin(), outputs[i]->variables().end());
      }
    }
  }

  // A slot that fits no argument is kept as an attribute, to be reported with all else unsupported.
  void bind(OpSpec& spec, const paddle::Signature& signature, const std::string& name,
            const Names& variables) {
    const Argument* argument = signature.find(name);
    const bool isList = argument != nullptr && (argument->kind == Argument::Kind::TensorList ||
                                                argument->kind == Argument::Kind::IntArray);
    if (argument == nullptr || !argument->operandIndex || (!isList && variables.size() > 1)) {
      spec.attributes.emplace("input " + name, variables[0]);
      return;
    }
    Value*& operand = spec.operands[*argument->operandIndex];
    if (operand != nullptr) return;
    const Values values = mapTo(variables, [&](const std::string& v) { return read(v); });
    const bool needsList = argument->kind == Argument::Kind::TensorList || values.size() > 1;
    operand = needsList ? insert(kCombineOp, values, {Type::list(typesOf(variables))}).result()
                        : values[0];
  }

  // If no name is that of a variable, they are names for the op's own operands.
  void bindSentVariables(OpSpec& spec, const paddle::Signature& signature, const desc::Op& op) {
    const auto listed = std::ranges::find(op.attributes(), "send_var_name", &desc::Attribute::name);
    if (listed == op.attributes().end()) return;
    Names sent;
    for (const std::string& name : listed->strings()) {
      if (name != paddle::kMicrobatchId || latest_.contains(name)) *sent.Add() = name;
    }
    const auto isVariable = [&](const std::string& name) { return variables_.contains(name); };
    if (std::ranges::none_of(sent, isVariable)) return;
    if (const auto odd = std::ranges::find_if_not(sent, isVariable); odd != sent.end()) {
      fail("send_var_name has {}, which is no variable of the program", inQuotes(*odd));
    }
    bind(spec, signature, "variables", sent);
  }

  void addAttribute(OpSpec& spec, const Spelling& spelling, const desc::Attribute& attribute) {
    const std::string name = spelling.ofAttribute(attribute.name());
    const auto kind = static_cast<LegacyAttributeKind>(attribute.kind());
    if (kind == LegacyAttributeKind::Variable || kind == LegacyAttributeKind::VariableList) {
      Names variables = attribute.variables();
      if (attribute.has_variable()) *variables.Add() = attribute.variable();
      if (!variables.empty()) bind(spec, *spelling.signature, name, variables);
      return;
    }
    const Argument* argument = spelling.signature->find(name);
    Attribute value = legacyAttribute(attribute);
    if (argument == nullptr && (isAnnotation(name, value) || noteScales(spec, name, value))) return;
    if (argument != nullptr && argument->kind == Argument::Kind::DataType) {
      if (value.asInt() < 0) return;
      value = legacyDType(value.asInt());
    }
    spec.attributes.insert_or_assign(name, std::move(value));
  }

  // Paddle's WeightQuantization leaves a weight's scales in an attribute of the op that uses it.
  bool noteScales(const OpSpec& spec, std::string_view name, const Attribute& value) {
    constexpr std::string_view kSuffix = "_quant_scale";
    if (!name.ends_with(kSuffix)) return false;
    const auto weight = weights_.find(std::string(name.substr(0, name.size() - kSuffix.size())));
    if (weight == weights_.end() || !contains(spec.operands, weight->second)) return false;
    NotedScales{value.asReals(), location_.opType == "mul" ? -1 : 0}.attachTo(
        *weight->second->definingOp());
    return true;
  }

  // Kept with its dataflow and its blocks, so that the program can still be printed and surveyed.
  void translateUnknown(const desc::Op& op) {
    Values operands;
    std::vector<std::string> written;
    for (const desc::Slot& slot : op.inputs()) {
      for (const std::string& name : slot.variables()) {
        operands.push_back(latest_.contains(name) || !hasFeeds_ ? read(name) : nullptr);
      }
    }
    for (const desc::Slot& slot : op.outputs()) {
      written.insert(written.end(), slot.variables().begin(), slot.variables().end());
    }
    Operation& created =
        insert(fmt::format("{}.{}", paddle::kLegacyDialect, op.type()), operands, typesOf(written));
    for (const desc::Attribute& attribute : op.attributes()) {
      const Attribute value = legacyAttribute(attribute);
      if (static_cast<LegacyAttributeKind>(attribute.kind()) == LegacyAttributeKind::Block) {
        inNewRegion(created, [&] { translateBlock(attribute.block()); });
      } else if (!isAnnotation(attribute.name(), value)) {
        created.attributes.emplace(attribute.name(), value);
      }
    }
    writeAll(written, created.results());
  }

  // Where the block is skipped, its variables keep their values.
  void translateConditional(const desc::Op& op) {
    const std::vector<std::string> written = variablesIn(op.outputs(), "Out");
    Operation& branch = insert(kIfOp, {read(conditionOf(op, "Cond"))}, typesOf(written));
    inNewRegion(branch, [&] {
      translateBlock(integerAttribute(op, "sub_block"));
      insert(kYieldOp, currentValues(written), {});
    });
    inNewRegion(branch, [&] { insert(kYieldOp, currentValues(written), {}); });
    writeAll(written, branch.results());
  }

  // The loop values are the variables that the body writes. Files list them in no fixed order.
  void translateWhile(const desc::Op& op) {
    std::vector<std::string> carried = variablesIn(op.outputs(), "Out");
    std::ranges::stable_sort(carried, {}, [&](const std::string& name) {
      return firstWrite(integerAttribute(op, "sub_block"), name);
    });
    std::vector<std::string> state = {conditionOf(op, "Condition")};
    read(state.front());
    state.insert(state.end(), carried.begin(), carried.end());
    Operation& loop = insert(kWhileOp, currentValues(state), typesOf(carried));
    inNewRegion(loop, [&] {
      for (const std::string& name : carried) write(name, block_->addArgument(typeOf(name)));
      translateBlock(integerAttribute(op, "sub_block"));
      insert(kYieldOp, currentValues(state), {});
    });
    writeAll(carried, loop.results());
  }

  int64_t firstWrite(int blockIndex, const std::string& name) const {
    if (blockIndex < 0 || blockIndex >= source_.blocks_size()) return 0;
    const auto& ops = source_.blocks(blockIndex).ops();
    const auto writes = [&](const desc::Op& op) {
      return std::ranges::any_of(
          op.outputs(), [&](const auto& slot) { return contains(slot.variables(), name); });
    };
    return std::ranges::find_if(ops, writes) - ops.begin();
  }

  static std::string conditionOf(const desc::Op& op, std::string_view slot) {
    const std::vector<std::string> names = variablesIn(op.inputs(), slot);
    if (names.size() != 1) fail("expected one variable in '{}'", slot);
    return names.front();
  }

  void inNewRegion(Operation& owner, const std::function<void()>& fill) {
    const auto outerValues = latest_;
    Block* outerBlock = std::exchange(block_, &owner.regions.emplace_back().emplace_back());
    fill();
    block_ = outerBlock;
    latest_ = outerValues;
    location_ = owner.location;
  }

  // Null for a variable that has not been written.
  Values currentValues(const std::vector<std::string>& names) const {
    return mapTo(names, [&](const std::string& name) {
      return latest_.contains(name) ? latest_.at(name) : nullptr;
    });
  }

  void writeAll(const std::vector<std::string>& names, const Values& values) {
    for (size_t i = 0; i < names.size(); ++i) write(names[i], values[i]);
  }

  Operation& insert(std::string_view name, Values operands, std::vector<Type> types,
                    Attributes attributes = {}) {
    return block_->insert({&program_.registry().intern(name), std::move(operands),
                           std::move(attributes), std::move(types), location_});
  }

  Type typeOf(const std::string& name) const {
    const auto found = variables_.find(name);
    return found == variables_.end() ? Type() : legacyType(*found->second);
  }

  template <typename List>
  std::vector<Type> typesOf(const List& names) const {
    return mapTo(names, [&](const std::string& name) { return typeOf(name); });
  }

  Value* read(const std::string& name) {
    if (name == kAbsent) return nullptr;
    if (const auto found = latest_.find(name); found != latest_.end()) return found->second;
    // A training program has no feed ops: its inputs are what it reads without writing.
    if (!hasFeeds_ && depth_ == 1 && typeOf(name).isTensor()) return addInput(name);
    Operation& unset = insert("legacy.unset", {}, {typeOf(name)});
    unset.location.opType = "a variable that is read before it is written";
    return write(name, unset.result());
  }

  Value* write(const std::string& name, Value* value) {
    if (name == kAbsent) return value;
    const int earlier = writeCounts_[name]++;
    value->name = earlier == 0 ? name : fmt::format("{}#{}", name, earlier);
    if (variables_.contains(name) && variables_.at(name)->stop_gradient()) stopped_.insert(value);
    return latest_[name] = value;
  }

  void writeSlot(const desc::Slot& slot, Value* result) {
    const Values values = result->type.isList()
                              ? insert(kListSplitOp, {result}, result->type.elements).results()
                              : Values{result};
    for (int i = 0; i < slot.variables_size(); ++i) write(slot.variables(i), values[i]);
  }

  const desc::Program& source_;
  Program& program_;
  std::map<std::string, Spelling> spellings_;
  std::map<std::string, const desc::Variable*> variables_;
  std::unordered_map<std::string, Value*> latest_;
  std::unordered_map<std::string, Value*> weights_;
  // The variables in which an op stores something. A batch norm in inference only names its own.
  std::unordered_set<std::string> stored_;
  std::unordered_map<std::string, int> writeCounts_;
  std::set<int> visitedBlocks_;
  std::vector<Fetch> fetches_;
  std::unordered_set<const Value*> stopped_;
  Block* block_ = nullptr;
  Location location_;
  int depth_ = 0;
  bool hasFeeds_ = false;
};

// Counts in the raw bytes, since parsed ops take far more memory. Parsing reports any damage later.
void checkLegacyOpCount(std::string_view bytes) {
  using Wire = google::protobuf::internal::WireFormatLite;
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                               static_cast<int>(bytes.size()));
  const auto tagOfMessages = [](int field) {
    return Wire::MakeTag(field, Wire::WIRETYPE_LENGTH_DELIMITED);
  };
  int64_t ops = 0;
  int64_t blockEnd = 0;
  while (const uint32_t tag = input.ReadTag()) {
    const bool isInBlock = input.CurrentPosition() < blockEnd;
    if (isInBlock && tag == tagOfMessages(desc::Block::kOpsFieldNumber)) checkOpCount(++ops);
    if (!isInBlock && tag == tagOfMessages(desc::Program::kBlocksFieldNumber)) {
      uint32_t length = 0;
      if (!input.ReadVarint32(&length)) return;
      blockEnd = int64_t{input.CurrentPosition()} + length;
    } else if (!Wire::SkipField(&input, tag)) {
      return;
    }
  }
}

}  // namespace

void translateLegacy(std::string_view bytes, Program& program) {
  invariant(bytes.size() <= kMaxProgramBytes, "protobuf takes the size as an int");
  checkLegacyOpCount(bytes);
  desc::Program source;
  if (!source.ParsePartialFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      !source.IsInitialized() || source.blocks().empty()) {
    fail("the program is truncated or corrupt: its {} bytes do not parse as a ProgramDesc",
         bytes.size());
  }
  LegacyTranslator(source, program).translate();
}

}  // namespace pirc
