#include "ops/registry.h"

#include "ops/builtin.h"
#include "ops/paddle/declaration.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc {

void registerOps(OpRegistry& registry) {
  registerBuiltinOps(registry);
  prim::registerPrimitives(registry);
  paddle::Declarer ops(registry);
  paddle::declareActivations(ops);
  paddle::declareArithmetic(ops);
  paddle::declareConvolutions(ops);
  paddle::declareCreation(ops);
  paddle::declareInterpolation(ops);
  paddle::declareManipulation(ops);
  paddle::declareMatmul(ops);
  paddle::declareNormalization(ops);
  paddle::declarePooling(ops);
  paddle::declareReductions(ops);
}

std::string Unsupported::str() const {
  return fmt::format("{}{}{}: {}, first at {}", op, detail.empty() ? "" : " with ", detail,
                     counted(count, "use"), firstPlace);
}

std::vector<Unsupported> findUnsupported(const Program& program) {
  std::map<std::pair<std::string, std::string>, Unsupported> found;
  walk(program.body(), [&](const Operation& op) {
    const auto note = [&](const std::string& detail) {
      const Unsupported first = {op.location.opType, detail, 0, op.location.place};
      ++found.try_emplace({first.op, detail}, first).first->second.count;
    };
    if (!op.info().isRegistered()) return note("");
    const auto* declaration = op.find<paddle::Declaration>();
    if (declaration == nullptr) return;
    for (const auto& [name, value] : op.attributes) {
      const paddle::Argument* argument = declaration->signature.find(name);
      if (argument == nullptr || argument->isTensor()) {
        note(fmt::format("{} = {:.40}", name, value.str()));
      }
    }
  });
  return mapTo(found, [](const auto& entry) { return entry.second; });
}

void checkSupported(const Program& program) {
  const std::vector<Unsupported> missing = findUnsupported(program);
  if (missing.empty()) return;
  fail("{}: the program needs ops or attributes that pirc does not support:\n  {}",
       program.sourceName, join(missing, "\n  ", std::mem_fn(&Unsupported::str)));
}

}  // namespace pirc
