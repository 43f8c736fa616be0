#include "codegen/host/host.h"

#include <llvm/IR/IRBuilder.h>

#include <functional>
#include <map>

#include "codegen/host/abi_layout.h"
#include "codegen/host/locals.h"
#include "codegen/host/run.h"
#include "codegen/host/size_emitter.h"
#include "ops/external.h"
#include "ops/state.h"
#include "support/text.h"

namespace pirc::lowering {
namespace {

using llvm::Constant;

// What is learnt from a rule on data may have simplified the kernels that run before it is checked.
// So the bounds that it implies for the inputs are rules too.
std::vector<Rule> rulesOf(const ShapeContext& shapes) {
  std::vector<Rule> rules = shapes.rules();
  std::ranges::copy(shapes.exactnessLimits(), std::back_inserter(rules));
  const auto late = std::ranges::find_if(rules, [&](const Rule& rule) {
    return !KnownSizes(shapes).hasAll(symbolsOf(rule.condition));
  });
  if (late == rules.end()) return rules;
  for (const SymbolInfo& info : shapes.symbols()) {
    const DimExpr size = info.symbol;
    const Range range = shapes.simplify(size).range();
    if (info.origin != SymbolOrigin::Input || range == size.range()) continue;
    rules.push_back({allOf({atLeast(size, range.min), atMost(size, range.max)}), "the model"});
  }
  return rules;
}

// The runtime leaves unbound each size that state without a value yet takes from the inputs.
void bindFirstSizes(const Program& program, IrBuilder& ir, SizeEmitter& sizes) {
  for (const StateSlot& slot : stateOf(program)) {
    const std::optional<StateSpec::Zeros> zeros = StateSpec::of(*slot.read).zeros;
    for (size_t axis = 0; zeros && axis < zeros->shape.size(); ++axis) {
      if (zeros->firstShape[axis].constant()) continue;
      llvm::Value* given = sizes.size(zeros->shape[axis]);
      llvm::Value* size = ir.CreateSelect(ir.CreateICmpEQ(given, ir.getInt64(PIRC_UNBOUND_SIZE)),
                                          sizes.size(zeros->firstShape[axis]), given);
      sizes.rejectIf(ir.CreateICmpUGT(size, ir.getInt64(kMaxDimension)), PIRC_PLAN_OVERFLOW);
      sizes.bind(zeros->shape[axis], size);
      sizes.forget(zeros->shape[axis]);
    }
  }
}

llvm::Function* definePlan(ObjectBuilder& object, const HostProgram& host,
                           std::span<const Rule> rules) {
  llvm::LLVMContext& context = object.module().getContext();
  llvm::Type* pointer = llvm::PointerType::getUnqual(context);
  llvm::Function* function = object.define(
      host.name + ".plan", llvm::FunctionType::get(llvm::Type::getInt64Ty(context),
                                                   {pointer, pointer, pointer, pointer}, false));
  IrBuilder ir(&function->getEntryBlock());
  SizeEmitter sizes(host, SizeEmitter::EntryPoint::Plan, ir, function->getArg(0), EarlyExit());
  bindFirstSizes(host.program, ir, sizes);
  for (int64_t i = 0; i < std::ssize(rules); ++i) {
    if (sizes.known().hasAll(symbolsOf(rules[i].condition))) sizes.check(rules[i].condition, i);
  }
  // If every buffer's size fits, so does every offset that a kernel computes.
  for (const Buffer& buffer : host.assignment.buffers) {
    if (sizes.known().has(buffer.bytes)) sizes.size(buffer.bytes);
  }
  int64_t row = 0;
  for (const Value* output : host.program.outputs()) {
    int64_t entry = PIRC_MAX_RANK * row++;
    for (const DimExpr size : output->type.shape) {
      ir.CreateStore(sizes.size(sizes.known().has(size) ? size : -1),
                     ir.CreateConstGEP1_64(ir.getInt64Ty(), function->getArg(1), entry++));
    }
  }
  ir.CreateStore(sizes.workspaceOffsets().back(), function->getArg(2));
  ir.CreateRet(ir.getInt64(PIRC_PLAN_OK));
  return function;
}

// Writes the `pirc_model`, and all that it points to.
class Describer {
 public:
  Describer(ObjectBuilder& object, const HostProgram& host)
      : object_(object),
        host_(host),
        program_(host.program),
        abi_(object.module()),
        ir_(object.module().getContext()) {}

  Constant* describe(std::span<const InstructionSet> sets) {
    std::vector<Rule> rules = rulesOf(program_.shapes);
    const size_t programRules = rules.size();
    llvm::Function* plan = definePlan(object_, host_, rules);
    int64_t localBytes = moveLocalsOfPlan(*plan);
    const auto inputs = sequence(0, std::ssize(program_.inputs()));
    const auto outputs = sequence(0, std::ssize(program_.outputs()));
    const auto variants = sequence(0, std::ssize(sets));
    const auto& symbols = program_.shapes.symbols();
    Constant* runs = table(variants, [&](int64_t i) {
      const InstructionSet& set = sets[i];
      const std::string name = fmt::format("{}.{}.run", host_.name, set.name());
      llvm::Function* run =
          defineRun(object_, abi_, host_, host_.calls[i], name, rules, programRules);
      localBytes = std::max(localBytes, moveLocalsOfRun(*run, abi_));
      return abi_.record({{&pirc_variant::isa, number(set.id())}, {&pirc_variant::run, run}});
    });

    Ints sites = sequence(0, std::ssize(host_.steps));
    std::erase_if(sites, [&](int64_t index) { return !isExternal(*host_.steps[index].kernel); });

    const std::vector<StateSlot> state = stateOf(program_);
    const bool draws =
        std::ranges::count(host_.assignment.buffers, Buffer::Kind::Generator, &Buffer::kind) > 0;

    using Model = pirc_model;
    return global({abi_.record({
        {&Model::magic, number(PIRC_MODEL_MAGIC)},
        {&Model::format, number(PIRC_MODEL_FORMAT)},
        {&Model::name, text(host_.name)},
        {&Model::compiler_version, text(PIRC_VERSION)},
        {&Model::input_count, countOf(inputs)},
        {&Model::inputs, table(inputs, &Describer::input)},
        {&Model::input_symbols, table(program_.declaredInputShapes, &Describer::indices)},
        {&Model::output_count, countOf(outputs)},
        {&Model::outputs, table(outputs, &Describer::output)},
        {&Model::symbol_count, countOf(symbols)},
        {&Model::symbols, table(symbols, &Describer::symbol)},
        {&Model::rule_count, countOf(rules)},
        {&Model::rules, table(rules, &Describer::rule)},
        {&Model::step_count, countOf(host_.steps)},
        {&Model::steps, table(host_.steps, &Describer::step)},
        {&Model::plan, plan},
        {&Model::variant_count, countOf(variants)},
        {&Model::variants, runs},
        {&Model::weights, declared(host_.name + ".weights")},
        {&Model::device, host_.device ? global({deviceCode(*host_.device)}) : null()},
        {&Model::site_count, countOf(sites)},
        {&Model::sites, table(sites, &Describer::site)},
        {&Model::program_rule_count, number(static_cast<int64_t>(programRules))},
        {&Model::scratch_bytes, number(host_.scratchBytes)},
        {&Model::local_bytes, number(localBytes)},
        {&Model::slot_count, countOf(state)},
        {&Model::slots, table(state, &Describer::slot)},
        {&Model::draws, number(draws ? 1 : 0)},
    })});
  }

 private:
  Constant* number(int64_t value) { return ir_.getInt64(value); }
  Constant* real(double value) { return llvm::ConstantFP::get(ir_.getDoubleTy(), value); }
  Constant* constantSize(DimExpr size) { return number(size.constant().value_or(-1)); }
  Constant* null() { return llvm::ConstantPointerNull::get(ir_.getPtrTy()); }

  template <typename Items>
  Constant* countOf(const Items& items) {
    return number(std::ssize(items));
  }

  Constant* text(const std::string& value) {
    Constant*& known = texts_[value];
    if (known == nullptr) known = ir_.CreateGlobalString(value, "", 0, &object_.module());
    return known;
  }

  // A pointer to an array of these, which all have one type.
  Constant* global(const std::vector<Constant*>& elements) {
    Constant* contents = llvm::ConstantStruct::getAnon(ir_.getContext(), elements);
    return new llvm::GlobalVariable(object_.module(), contents->getType(), true,
                                    llvm::GlobalValue::PrivateLinkage, contents);
  }

  // `elementOf` takes an item, and may be a member function.
  template <typename Items, typename Function>
  Constant* table(const Items& items, Function elementOf) {
    if constexpr (std::is_member_function_pointer_v<Function>) {
      return global(mapTo(items, std::bind_front(elementOf, this)));
    } else {
      return global(mapTo(items, elementOf));
    }
  }

  // Something that is defined when the objects are linked.
  Constant* declared(std::string_view name) {
    auto* variable =
        llvm::cast<llvm::GlobalVariable>(object_.module().getOrInsertGlobal(name, ir_.getInt8Ty()));
    variable->setVisibility(llvm::GlobalValue::HiddenVisibility);
    return variable;
  }

  Constant* indices(const Dims& dims) {
    return table(dims, [&](DimExpr size) {
      return number(size.constant() ? -1 : symbolIndex(program_, size));
    });
  }

  Constant* tensor(const std::string& name, DType dtype, const Dims& shape) {
    const auto formula = [&](DimExpr size) { return text(size.str()); };
    return abi_.record({{&pirc_tensor_info::name, text(name)},
                        {&pirc_tensor_info::dtype, number(static_cast<int64_t>(dtype))},
                        {&pirc_tensor_info::rank, countOf(shape)},
                        {&pirc_tensor_info::shape, table(shape, &Describer::constantSize)},
                        {&pirc_tensor_info::formulas, table(shape, formula)}});
  }

  Constant* input(int64_t i) {
    const Value& value = *program_.inputs()[i];
    return tensor(value.name, value.type.dtype, program_.declaredInputShapes[i]);
  }

  Constant* output(int64_t i) {
    const Type& type = program_.outputs()[i]->type;
    return tensor(program_.outputName(i), type.dtype, type.shape);
  }

  const Buffer& bufferOf(const Value* value) const {
    return host_.assignment.buffers[host_.assignment.views.at(value).buffer];
  }

  Constant* slot(const StateSlot& state) {
    const Type type = declaredType(state, program_.shapes);
    const std::optional<StateSpec::Zeros> zeros = StateSpec::of(*state.read).zeros;
    const Value* initial = state.read->operand(0);
    const Dims& first = zeros ? zeros->firstShape : initial->type.shape;
    const int64_t growingAxis = bufferOf(state.read->result()).growingAxis.value_or(-1);
    const int64_t offset = zeros ? 0 : bufferOf(initial).place;
    return abi_.record({{&pirc_slot::info, tensor(state.name, type.dtype, type.shape)},
                        {&pirc_slot::initial_shape, table(first, &Describer::constantSize)},
                        {&pirc_slot::initial_offset, number(offset)},
                        {&pirc_slot::symbols, zeros ? indices(zeros->shape) : null()},
                        {&pirc_slot::growing_axis, number(growingAxis)}});
  }

  Constant* symbol(const SymbolInfo& info) {
    return abi_.record({{&pirc_symbol::name, text(info.symbol.name())},
                        {&pirc_symbol::min, number(info.symbol.range().min)},
                        {&pirc_symbol::max, number(info.symbol.range().max)}});
  }

  Constant* rule(const Rule& described) {
    const Dims symbols = symbolsOf(described.condition);
    return abi_.record({{&pirc_rule::text, text(described.condition.str())},
                        {&pirc_rule::source, text(described.source)},
                        {&pirc_rule::symbol_count, countOf(symbols)},
                        {&pirc_rule::symbols, indices(symbols)}});
  }

  Constant* step(const Step& described) {
    return abi_.record(
        {{&pirc_step::kind, text(described.kind)}, {&pirc_step::source, text(described.source)}});
  }

  Constant* attributes(const ExternalCall& call) {
    return abi_.record({{&pirc_attributes::integer_count, countOf(call.integers)},
                        {&pirc_attributes::integers, table(call.integers, &Describer::number)},
                        {&pirc_attributes::real_count, countOf(call.reals)},
                        {&pirc_attributes::reals, table(call.reals, &Describer::real)},
                        {&pirc_attributes::string_count, countOf(call.strings)},
                        {&pirc_attributes::strings, table(call.strings, &Describer::text)}});
  }

  Constant* site(int64_t stepIndex) {
    const Operation& op = *host_.steps[stepIndex].kernel;
    const ExternalCall call = externalCallOf(op);
    const bool isOnDevice = host_.device && !call.device.function.empty();
    const Callee& callee = isOnDevice ? call.device : call.host;
    if (callee.function.empty()) {
      fail("{}: this op works only on a GPU; compile it with --target cuda", program_.describe(op));
    }
    Values values = op.operands();
    values.insert(values.end(), op.results().begin(), op.results().end());
    const auto describeValue = [&](const Value* value) {
      return tensor(value->name, value->type.dtype, value->type.shape);
    };
    Constant* settings = attributes(call);
    // A user's function may be in another library, so it is not hidden.
    Constant* function = object_.module().getOrInsertGlobal(callee.function, ir_.getInt8Ty());
    Constant* part = callee.part == RuntimePart::None ? null() : declared(nameOf(callee.part));
    return abi_.record({{&pirc_site::step, number(stepIndex)},
                        {&pirc_site::function, function},
                        {&pirc_site::part, part},
                        {&pirc_site::is_on_device, number(isOnDevice ? 1 : 0)},
                        {&pirc_site::operand_count, countOf(op.operands())},
                        {&pirc_site::result_count, countOf(op.results())},
                        {&pirc_site::tensors, table(values, describeValue)},
                        {&pirc_site::attributes, global({settings})}});
  }

  // The driver reads a cubin in place, as the ELF file that it is.
  Constant* deviceModule(const std::string& bytes) {
    constexpr llvm::Align kAlignment = llvm::Align::Constant<16>();
    llvm::GlobalVariable* variable = ir_.CreateGlobalString(bytes, "", 0, &object_.module());
    variable->setAlignment(kAlignment);
    return variable;
  }

  Constant* deviceImage(const DeviceImage& image) {
    return abi_.record(
        {{&pirc_device_image::architecture, number(image.architecture)},
         {&pirc_device_image::is_ptx, number(image.isPtx ? 1 : 0)},
         {&pirc_device_image::modules, table(image.modules, &Describer::deviceModule)}});
  }

  Constant* deviceFunction(const DeviceFunction& function) {
    return abi_.record({{&pirc_device_function::name, text(function.name)},
                        {&pirc_device_function::module, number(function.module)},
                        {&pirc_device_function::library,
                         function.library ? declared(nameOf(*function.library)) : null()}});
  }

  Constant* deviceCode(const DeviceCode& code) {
    using Code = pirc_device_code;
    return abi_.record({{&Code::backend, declared("pirc_cuda_backend")},
                        {&Code::toolkit, number(code.toolkit)},
                        {&Code::allows_tf32, number(code.allowsTf32 ? 1 : 0)},
                        {&Code::module_count, countOf(code.images.front().modules)},
                        {&Code::image_count, countOf(code.images)},
                        {&Code::images, table(code.images, &Describer::deviceImage)},
                        {&Code::function_count, countOf(code.functions)},
                        {&Code::functions, table(code.functions, &Describer::deviceFunction)}});
  }

  ObjectBuilder& object_;
  const HostProgram& host_;
  const Program& program_;
  AbiLayout abi_;
  llvm::IRBuilder<> ir_;
  std::map<std::string, Constant*> texts_;
};

}  // namespace

std::string compileHost(const HostProgram& host, const Platform& platform,
                        std::span<const InstructionSet> sets, const std::optional<Path>& dump) {
  ObjectBuilder object(platform, nullptr);
  Constant* model = Describer(object, host).describe(sets);
  llvm::Function* getter =
      object.define(host.name + "_model", llvm::FunctionType::get(model->getType(), false));
  // Two plugins may each hold a model of this name.
  getter->setVisibility(llvm::GlobalValue::ProtectedVisibility);
  llvm::IRBuilder<>(&getter->getEntryBlock()).CreateRet(model);
  return object.compile(dump);
}

}  // namespace pirc::lowering
