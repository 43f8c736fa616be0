#include "driver/differentiate.h"

#include "driver/pipeline.h"
#include "frontend/model_file.h"
#include "frontend/weights.h"
#include "grad/gradients.h"
#include "grad/paddle/rules.h"
#include "ir/rewriter.h"
#include "ir/text.h"
#include "ops/builtin.h"
#include "ops/inference.h"
#include "ops/paddle/registry.h"
#include "ops/state.h"
#include "ops/stop_gradient.h"
#include "passes/interface/edits.h"
#include "ranks/rank_files.h"
#include "support/text.h"

namespace pirc {
namespace {

using Names = std::vector<std::string>;

std::string gradientName(const std::string& name) { return name + "@GRAD"; }

void checkDistinct(const Names& names, std::string_view flag) {
  for (const std::string& name : names) {
    if (std::ranges::count(names, name) == 1) continue;
    throw UsageError(fmt::format("{} names {} twice", flag, inQuotes(name)));
  }
}

Names trainedWeights(const Program& program) {
  Names names;
  for (const Operation& op : program.body()) {
    if (op.is(kParameterOp) && isFloat(op.result()->type.dtype) && !stopsGradient(op, 0)) {
      const std::string& given = op.result()->name;
      // That of a weight which is state belongs to its read.
      names.push_back(given.empty() ? ParameterSpec::of(op).name : given);
    }
  }
  if (names.empty()) {
    fail("{}: the program has no weights to train; name some values with --wrt",
         program.sourceName);
  }
  std::ranges::sort(names);
  return names;
}

// An input's size is a number or a symbol of the inputs, so a formula gets a symbol of its own.
Value* addInputLike(Program& program, const Type& type, const std::string& name) {
  const Dims shape = mapTo(type.shape, [&](DimExpr size) {
    if (size.constant()) return size;
    const auto* info =
        size.kind() == DimExpr::Kind::Symbol ? program.shapes.find(size.name()) : nullptr;
    if (info != nullptr && info->origin == SymbolOrigin::Input) return info->symbol;
    return program.shapes.declare(program.shapes.freshName("G"), SymbolOrigin::Input);
  });
  return program.addInput(Type::tensor(type.dtype, shape), name);
}

// A combined weights file is read by position, so the program must name all that it holds.
void declareAllWeights(Program& program, const Parameters& parameters) {
  const Parameters left = parametersOf(program);
  for (const auto& [name, parameter] : parameters) {
    if (left.contains(name)) continue;
    program.body().insert({&program.registry().at(kParameterOp),
                           {},
                           ParameterSpec{name, parameter.isOverwritten}.attributes(),
                           {parameter.type},
                           {"weight " + name, "parameter"}},
                          &*program.body().begin());
  }
}

}  // namespace

GradientProgram differentiateModel(const GradientOptions& options) {
  checkDistinct(options.of, "--of");
  checkDistinct(options.wrt, "--wrt");
  OpRegistry registry;
  registerOps(registry);
  attachGradients(registry);
  Program program = readModel(options.model, registry);
  const Path file = findModelFile(options.model.model);
  std::optional<Weights> loaded;
  if (options.weights != WeightsPlace::External) {
    loaded = takeInitialSizes(program, file, options.params);
  }
  const Parameters parameters = parametersOf(program);
  const Names wrt = options.wrt.empty() ? trainedWeights(program) : options.wrt;
  ModelOptions cut = options.model;
  cut.outputs = wrt;
  cut.outputs.insert(cut.outputs.end(), options.of.begin(), options.of.end());
  prepareModel(program, cut);

  for (const StateSlot& slot : options.asInputs ? stateOf(program) : std::vector<StateSlot>()) {
    // The caller holds such a weight, so it is not state.
    if (slot.read->operands().empty() || !contains(wrt, slot.read->result()->name)) continue;
    if (slot.write != nullptr) slot.write->erase();
    replaceOp(*slot.read, slot.read->operands());
  }
  for (size_t i = 0; options.asInputs && i < wrt.size(); ++i) {
    Operation* weight = definedBy(program.outputs()[i], kParameterOp);
    if (weight != nullptr) {
      replaceOp(*weight, {addInputLike(program, weight->result()->type, wrt[i])});
    }
  }
  GradientProgram result;
  const auto firstOf = program.outputs().begin() + std::ssize(wrt);
  GradientRequest request = {
      .of = {firstOf, program.outputs().end()},
      .wrt = {program.outputs().begin(), firstOf},
      .noteUnreached = [&](size_t i) { result.unreached.push_back(wrt[i]); }};
  for (size_t i = 0; options.seedInputs && i < request.of.size(); ++i) {
    request.seeds.push_back(
        addInputLike(program, request.of[i]->type, gradientName(options.of[i])));
  }
  Values values = request.of;
  Values outputs = appendGradients(program, request, values);
  outputs.insert(outputs.end(), values.begin(), values.end());
  Names names = mapTo(wrt, gradientName);
  names.insert(names.end(), options.of.begin(), options.of.end());
  setOutputs(program, outputs, names);
  eraseDeadOps(program.body());
  // The result may be saved anywhere, so it takes the table of rings along.
  declareRings(program, file, options.model.rings);
  inferShapes(program);

  if (options.weights == WeightsPlace::External) {
    if (!parametersOf(program).empty()) declareAllWeights(program, parameters);
  } else if (!parametersOf(program).empty()) {
    for (const Path& weights : weightsFilesOf(parameters, file, options.params)) {
      options.model.files->reads(weights);
    }
    bindWeights(program, loaded ? *loaded : readWeights(parameters, file, options.params));
  }
  result.text = printProgram(program);
  return result;
}

}  // namespace pirc
