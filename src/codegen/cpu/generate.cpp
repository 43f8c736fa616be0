#include "codegen/cpu/generate.h"

#include <unordered_map>

#include "codegen/body/step.h"
#include "codegen/cpu/composites.h"
#include "codegen/cpu/schedule.h"
#include "ops/call.h"
#include "ops/contractions.h"
#include "ops/external.h"
#include "ops/prim.h"
#include "ops/prim/attention.h"
#include "ops/prim/groups.h"
#include "support/parallel.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

using lowering::NamedKernel;

// Adds the calls for one instruction set to `host`, and gives the distinct kernels among them.
std::vector<NamedKernel> scheduleSteps(HostProgram& host, const InstructionSet& set,
                                       const std::optional<Path>& dumpDirectory,
                                       Progress& progress) {
  std::vector<std::vector<ScheduledKernel>> scheduled(host.steps.size());
  std::vector<std::vector<std::string>> texts(host.steps.size());
  parallelFor(host.steps.size(), [&](size_t i) {
    progress.advance();
    if (host.steps[i].kernel->is(prim::kCall) || isExternal(*host.steps[i].kernel)) return;
    scheduled[i] = schedule(*host.steps[i].kernel, host.steps[i].views, set.core);
    texts[i] = mapTo(scheduled[i], [](const ScheduledKernel& each) { return each.code.str(); });
  });

  std::vector<NamedKernel> distinct;
  std::unordered_map<std::string_view, std::string> symbols;
  StepCalls& calls = host.calls.emplace_back();
  std::string listing;
  const auto callOf = [&](ScheduledKernel& kernel, const std::string& text, std::string_view name) {
    host.scratchBytes = std::max(host.scratchBytes, lowering::scratchBytesOf(kernel.code));
    const auto [known, isNew] =
        symbols.try_emplace(text, fmt::format("{}.{}.{}", host.name, set.name(), name));
    if (isNew) distinct.push_back({known->second, std::move(kernel.code)});
    if (dumpDirectory) {
      listing += fmt::format("{} for {} tasks, with sizes {}\n{}\n", known->second,
                             kernel.tasks.str(), str(kernel.sizes), isNew ? text : "");
    }
    KernelCall call = {known->second, kernel.sizes, kernel.tasks};
    call.grain = kernel.grain;
    return call;
  };
  for (size_t i = 0; i < scheduled.size(); ++i) {
    if (isExternal(*host.steps[i].kernel)) {
      calls.push_back({externalLaunch(host.steps[i])});
      continue;
    }
    if (const Operation& op = *host.steps[i].kernel; op.is(prim::kCall)) {
      const auto call = prim::CallSpec::of(op);
      if (prim::isLibraryCall(op)) {
        fail("{}: {} works only on a GPU; compile it with --target cuda", host.program.describe(op),
             nameOf(call.function));
      }
      calls.push_back({{std::string(nameOf(call.function)), call.sizes, call.tasks}});
      continue;
    }
    listing += fmt::format("step {}: {}, from {}\n", i, host.steps[i].kind, host.steps[i].source);
    KernelCall call = callOf(scheduled[i][0], texts[i][0], fmt::format("kernel{}", i));
    if (scheduled[i].size() > 1) {
      call.parts.push_back(
          {host.steps[i].views, {callOf(scheduled[i][1], texts[i][1], fmt::format("merge{}", i))}});
    }
    calls.push_back({call});
  }
  if (dumpDirectory) writeFile(*dumpDirectory / (set.name() + ".loops"), listing);
  return distinct;
}

void addBuffersForPartials(HostProgram& host) {
  for (size_t i = 0; i < host.steps.size(); ++i) {
    const DimExpr bytes = bytesOfPartials(*host.steps[i].kernel);
    if (bytes == 0) continue;
    host.steps[i].views.push_back({host.assignment.addTemporary(host.program, i, bytes)});
  }
}

void addBatches(std::vector<KernelBatch>& batches, const InstructionSet& set,
                std::vector<NamedKernel> kernels) {
  constexpr size_t kInstructionsInBatch = 4000;
  for (NamedKernel& kernel : kernels) {
    if (batches.empty() || batches.back().set != &set ||
        batches.back().instructions >= kInstructionsInBatch) {
      batches.push_back({&set});
    }
    batches.back().instructions += kernel.code.instructions.size();
    batches.back().kernels.push_back(std::move(kernel));
  }
}

}  // namespace

std::vector<InstructionSet> variantsFor(const Program& program, const Target& target) {
  std::vector<ContractionTypes> used;
  walk(program.body(), [&](const Operation& op) {
    if (prim::isPackedContraction(op)) used.push_back(prim::typesOf(op));
    if (op.is(prim::kGroupedMatmul)) used.push_back({DType::Int8, DType::Int8, DType::Int32});
    // The extension that multiplies bfloat16s also rounds to them.
    const bool rounds = target.precision == Precision::Bf16 && op.results().size() == 1 &&
                        op.result()->type.dtype == DType::BFloat16;
    if (rounds || (op.is(prim::kAttention) && prim::Attention(op).mayMultiplyBFloat16())) {
      used.push_back({DType::BFloat16, DType::BFloat16, DType::Float32});
    }
  });
  std::vector<InstructionSet> variants;
  for (const InstructionSet& set : target.instructionSets) {
    const InstructionSet variant = set.limitedTo(used);
    std::erase_if(variants,
                  [&](const InstructionSet& other) { return other.id() == variant.id(); });
    variants.push_back(variant);
  }
  return variants;
}

GeneratedKernels generate(HostProgram& host, std::span<const InstructionSet> variants,
                          const std::optional<Path>& dumpDirectory, Progress& progress) {
  progress.stage("scheduling", host.steps.size() * variants.size());
  addBuffersForPartials(host);
  GeneratedKernels result;
  for (const InstructionSet& set : variants) {
    std::vector<NamedKernel> kernels = scheduleSteps(host, set, dumpDirectory, progress);
    result.distinct = std::max(result.distinct, kernels.size());
    addBatches(result.batches, set, std::move(kernels));
  }
  return result;
}

}  // namespace pirc::cpu
