#include "ops/external.h"

#include <ranges>

#include "ops/inference.h"
#include "ops/prim/define.h"
#include "support/text.h"

namespace pirc {

bool hasEffects(const Operation& op) {
  return op.find<Effect>() != nullptr ||
         std::ranges::any_of(op.regions | std::views::join, [](const Block& block) {
           return std::ranges::any_of(block, hasEffects);
         });
}

namespace prim {
namespace {

ExternalCall describeExternal(const Operation& op) {
  const auto text = [&](std::string_view name) { return op.attr(name).asString(); };
  return {{text("function"), text("part")},
          {text("device_function"), text("device_part")},
          op.attr("integers").asInts(),
          op.attr("reals").asReals(),
          mapTo(op.attr("strings").asList(), std::mem_fn(&Attribute::asString))};
}

std::vector<Type> inferExternal(const Operation& op, const ShapeRules& rules) {
  describeExternal(op);
  return statedTypes(op, rules);
}

}  // namespace

std::vector<Type> statedTypes(const Operation& op, const ShapeRules& rules) {
  const Attribute::List& dtypes = op.attr("dtypes").asList();
  const Attribute::List& shapes = op.attr("shapes").asList();
  if (dtypes.size() != shapes.size()) fail("each result needs one type and one shape");
  return mapTo(sequence(0, std::ssize(dtypes)), [&](int64_t i) {
    requireSizes(rules, shapes[i].asDims());
    return Type::tensor(dtypes[i].asDType(), shapes[i].asDims());
  });
}

Attributes statingTypes(const std::vector<Type>& types) {
  return {{"dtypes", mapTo(types, std::mem_fn(&Type::dtype))},
          {"shapes", mapTo(types, std::mem_fn(&Type::shape))}};
}

void defineExternal(OpRegistry& registry) {
  defineVariadic(registry, kPureExternal, inferExternal, {Trait::Pure})
      .attach(CallsOut{describeExternal});
  defineVariadic(registry, kExternal, inferExternal, {})
      .attach(CallsOut{describeExternal})
      .attach(Effect{});
}

Tensors callExternal(Builder& builder, const Tensors& operands, const std::vector<Type>& results,
                     const ExternalCall& call, Purity purity, Attributes more) {
  more.merge(Attributes{{"function", call.host.function},
                        {"part", call.host.part},
                        {"device_function", call.device.function},
                        {"device_part", call.device.part},
                        {"integers", call.integers},
                        {"reals", call.reals},
                        {"strings", call.strings}});
  more.merge(statingTypes(results));
  return createVariadic(builder, purity == Purity::Pure ? kPureExternal : kExternal, operands,
                        std::move(more));
}

}  // namespace prim
}  // namespace pirc
