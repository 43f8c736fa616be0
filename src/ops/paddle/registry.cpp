#include "ops/paddle/registry.h"

#include "ops/builtin.h"
#include "ops/cache.h"
#include "ops/control_flow.h"
#include "ops/inference.h"
#include "ops/paddle/declaration.h"
#include "ops/prim.h"
#include "ops/stack.h"
#include "ops/state.h"
#include "ops/stop_gradient.h"
#include "support/text.h"

namespace pirc {
namespace {

// A legacy file spells a custom op just as it does one of Paddle's own.
constexpr std::string_view kAboutUnknownOps =
    "\nAn op listed without a reason is no op of Paddle's that pirc knows; it may be a custom op."
    "\nA file given with --op-library can define it.";

// Paddle 1 packed a batch of sequences into one tensor, with their offsets (its LoD) beside it.
bool worksOnSequences(const Operation& op) {
  constexpr std::string_view kOthers[] = {"array_to_lod_tensor",
                                          "beam_search",
                                          "beam_search_decode",
                                          "box_clip",
                                          "ctc_align",
                                          "gru",
                                          "im2sequence",
                                          "linear_chain_crf",
                                          "lstm",
                                          "lstmp",
                                          "max_sequence_len",
                                          "reorder_lod_tensor_by_rank",
                                          "row_conv",
                                          "shrink_rnn_memory"};
  const std::string_view name = op.info().shortName();
  return op.info().dialect() == paddle::kLegacyDialect &&
         (name.starts_with("sequence_") || name.starts_with("lod_") || contains(kOthers, name));
}

bool takesAttribute(const Operation& op, std::string_view name) {
  if (name == kStopGradientAttribute) return true;
  if (const auto* declaration = op.find<paddle::Declaration>()) {
    const paddle::Argument* argument = declaration->signature.find(name);
    return argument != nullptr && !argument->isTensor();
  }
  const auto* known = op.find<AttributeNames>();
  return known == nullptr || contains(known->names, name);
}

}  // namespace

void registerOps(OpRegistry& registry) {
  registerBuiltinOps(registry);
  registerControlFlow(registry);
  registerStackOps(registry);
  registerStateOps(registry);
  registerCacheOps(registry);
  prim::registerPrimitives(registry);
  paddle::declareOps(registry);
}

std::string Unsupported::str() const {
  return fmt::format("{}: {}, first at {}{}{}", op, counted(count, "use"), firstPlace,
                     detail.empty() ? "" : ": ", detail);
}

std::vector<Unsupported> findUnsupported(const Program& program) {
  std::map<std::pair<std::string, std::string>, Unsupported> found;
  walk(program.body(), [&](const Operation& op) {
    const auto note = [&](const std::string& detail) {
      const Unsupported first = {op.location.opType, detail, 0, op.location.place};
      ++found.try_emplace({first.op, detail}, first).first->second.count;
    };
    if (!op.unsupportedReason.empty() && op.unsupportedReason != kUnknownOperandShape) {
      return note(op.unsupportedReason);
    }
    if (worksOnSequences(op)) return note("LoD sequences are not supported");
    if (!op.info().isRegistered()) return note("");
    for (const auto& [name, value] : op.attributes) {
      if (takesAttribute(op, name)) continue;
      note(fmt::format("{} = {:.40} is not supported", name, value.str()));
    }
  });
  return mapTo(found, [](const auto& entry) { return entry.second; });
}

void checkSupported(const Program& program) {
  const std::vector<Unsupported> missing = findUnsupported(program);
  if (!missing.empty()) {
    const bool anyIsUnknown = std::ranges::count(missing, "", &Unsupported::detail) > 0;
    fail("{}: the program needs ops or attributes that pirc does not support:\n  {}{}",
         program.sourceName, join(missing, "\n  ", std::mem_fn(&Unsupported::str)),
         anyIsUnknown ? kAboutUnknownOps : "");
  }
  std::vector<std::string> sources;
  for (const SymbolInfo& info : program.shapes.symbols()) {
    if (info.origin != SymbolOrigin::Unknown) continue;
    sources.push_back(info.source.empty() ? info.symbol.name() : info.source);
  }
  if (!sources.empty()) {
    fail("{}: pirc cannot tell these sizes:\n  {}", program.sourceName, join(sources, "\n  "));
  }
}

}  // namespace pirc
