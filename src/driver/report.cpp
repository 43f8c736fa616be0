#include "driver/report.h"

#include "analysis/typical_sizes.h"
#include "driver/cache_survey.h"
#include "ops/contractions.h"
#include "ops/state.h"
#include "support/text.h"

namespace pirc {
namespace {

std::string typicalSizesText(const Program& program) {
  const SymbolValues typical = typicalSizes(program);
  std::vector<std::string> sizes;
  for (const SymbolInfo& info : program.shapes.symbols()) {
    if (info.origin != SymbolOrigin::Input) continue;
    const int64_t size = evaluate(program.shapes.simplify(info.symbol), typical);
    sizes.push_back(fmt::format("{}={}", info.symbol.name(), size));
  }
  return sizes.empty() ? "" : " at " + join(sizes, ", ");
}

// The others are faster in float32, or are needed exactly.
std::string roundedProductsText(const Program& program) {
  int all = 0, rounded = 0;
  walk(program.body(), [&](const Operation& op) {
    if (!prim::isContraction(op) || op.is(prim::kDepthwiseConv)) return;
    ++all;
    if (prim::typesOf(op).right == DType::BFloat16) ++rounded;
  });
  return fmt::format("{} of {} matmuls and dense convolutions", rounded, all);
}

// A cubin runs on every driver of its toolkit's major version. PTX needs the toolkit's own.
std::string oldestDriver(const DeviceCode& code) {
  const int major = code.toolkit / 1000;
  std::string forPtx = fmt::format("one for CUDA {} or newer", cuda::versionText(code.toolkit));
  if (std::ranges::all_of(code.images, &DeviceImage::isPtx)) return forPtx;
  const char* release = major == 12 ? "525 " : major == 13 ? "580 " : "";
  return fmt::format("{}(CUDA {}.0) or newer{}", release, major,
                     code.toolkit % 1000 == 0 ? "" : "; for the PTX, " + forPtx);
}

// Labels, each with its text.
std::vector<std::pair<std::string, std::string>> describeDeviceCode(const DeviceCode& code) {
  std::vector<std::pair<std::string, std::string>> lines = {
      {"spills", code.spilling.empty() ? "none" : join(code.spilling, ", ")},
      {"driver", oldestDriver(code)}};
  if (std::ranges::all_of(code.images, &DeviceImage::isPtx)) lines[0].second = "unknown for PTX";
  const auto calls = [&](RuntimeKernel library) {
    return std::ranges::count(code.functions, library, &DeviceFunction::library) > 0;
  };
  if (calls(RuntimeKernel::CublasLtLinear) || calls(RuntimeKernel::CublasLtMatmul)) {
    lines.emplace_back("needs", fmt::format("libcublasLt.so.{}", code.toolkit / 1000));
  }
  if (calls(RuntimeKernel::CudnnConvolution)) lines.emplace_back("needs", "libcudnn.so.9");
  return lines;
}

// `op 2 (conv2d), op 9 (conv2d) and 5 more`
std::string layersText(std::span<const Location> layers) {
  const size_t named = std::min<size_t>(layers.size(), 3);
  const std::string text = join(layers.first(named), ", ", std::mem_fn(&Location::str));
  return named == layers.size() ? text : fmt::format("{} and {} more", text, layers.size() - named);
}

}  // namespace

std::string describeResult(const Program& program, const Target& target,
                           const IntegerSurvey& integers, const GeneratedCode& code,
                           size_t codeBytes) {
  std::string text;
  const auto line = [&](std::string_view label, const std::string& content) {
    text += fmt::format("  {:<10} {}\n", label, content);
  };
  for (size_t i = 0; i < program.inputs().size(); ++i) {
    const Value& input = *program.inputs()[i];
    const Type declared = Type::tensor(input.type.dtype, program.declaredInputShapes[i]);
    line("input", fmt::format("{}: {}", input.name, declared.str()));
  }
  for (const Rule& rule : program.shapes.rules()) line("rule", rule.condition.str());
  for (size_t i = 0; i < program.outputs().size(); ++i) {
    line("output", fmt::format("{}: {}", program.outputName(i), program.outputs()[i]->type.str()));
  }
  for (const StateSlot& slot : stateOf(program)) {
    line("state", fmt::format("{}: {}", slot.name, declaredType(slot, program.shapes).str()));
  }
  const CacheSurvey caches = surveyCaches(program);
  if (caches.growing > 0) {
    line("caches", fmt::format("{} of {} grow in place", caches.inPlace, caches.growing));
  }
  for (const auto& [reason, places] : caches.copies) {
    line("copied", fmt::format("{}: {}", layersText(places), reason));
  }
  line("kernels", fmt::format("{} ({} distinct) for {}", code.launches, code.distinctKernels,
                              join(code.instructionSets, ", ")));
  if (integers.inIntegers > 0 || !integers.inFloats.empty()) {
    line("integers", fmt::format("{} of {}", integers.inIntegers,
                                 counted(integers.contractions, "contraction")));
  }
  for (const auto& [reason, layers] : integers.inFloats) {
    line("in floats", fmt::format("{}: {}", layersText(layers), reason));
  }
  for (const InstructionSet& set : target.instructionSets) {
    if (set.tunedFor == set.level.name) continue;
    const auto [first, second] = set.core.caches;
    line("tuned for",
         fmt::format("{}, with caches of {} and {} KiB", set.tunedFor, first >> 10, second >> 10));
  }
  if (target.isCpu() && target.precision == Precision::Bf16) {
    line("bfloat16", roundedProductsText(program));
  }
  if (code.device) {
    for (const auto& [label, content] : describeDeviceCode(*code.device)) line(label, content);
  }
  line("code", byteSizeText(codeBytes));
  line("weights", byteSizeText(code.weights.size()));
  line("workspace", byteSizeText(code.typicalWorkspaceBytes) + typicalSizesText(program));
  return text;
}

}  // namespace pirc
