#include "grad/sweep.h"

#include <ranges>

#include "grad/vjp.h"
#include "ops/builtin.h"
#include "ops/control_flow.h"
#include "ops/stack.h"
#include "support/text.h"

namespace pirc {

Differentiation::Differentiation(Program& program, ValueSet active)
    : program_(program), active_(std::move(active)) {
  walk(program.body(), [&](const Operation& op) {
    if (isControlFlow(op)) controlFlowPlaces_.insert(op.location.place);
  });
}

Value* Differentiation::stack() {
  if (stack_ == nullptr) {
    Builder builder(program_, *program_.body().begin());
    stack_ = createStack(builder).value();
    stack_->definingOp()->location = {"the gradients", "stack_create"};
  }
  return stack_;
}

Location Differentiation::backwardLocation(const Operation& op) {
  Location location = op.location;
  location.place += ", backward";
  for (int count = 2; isControlFlow(op) && !controlFlowPlaces_.insert(location.place).second;) {
    location.place = fmt::format("{}, backward {}", op.location.place, count++);
  }
  return location;
}

Builder& Sweep::builderAt(const Location& location) {
  return builders_.emplace_back(whole_.program(), backward_, location);
}

void Sweep::run(const std::vector<Operation*>& forward) {
  for (Operation* op : std::views::reverse(forward)) {
    if (std::ranges::none_of(op->results(), [&](Value* v) { return hasReached(v); })) continue;
    Flow flow(*this, *op, builderAt(whole_.backwardLocation(*op)));
    withErrorContext([&] { return "the gradient of " + op->location.str(); },
                     [&] { op->find<Vjp>()->pullBack(flow); });
  }
}

void Sweep::add(const Value* value, Tensor term) {
  if (!isActive(value)) return;
  invariant(term.dtype() == value->type.dtype && term.rank() == value->type.rank(),
            "a gradient is not of its value's type");
  sums_[value].terms.push_back(term.value());
}

void Sweep::addLast(const Value* value, std::function<Tensor()> term) {
  if (isActive(value)) sums_[value].unbuilt.push_back(std::move(term));
}

void Sweep::replace(const Value* value, Tensor sum) { sums_[value] = {.terms = {sum.value()}}; }

Tensor Sweep::gradientOf(Tensor x) {
  if (!hasReached(x.value())) return zerosLike(x);
  Builder& builder = x.builder();
  const Sum& parts = sums_.at(x.value());
  Tensors terms = mapTo(parts.terms, std::ref(builder));
  for (const auto& build : parts.unbuilt) terms.push_back(builder(build().value()));
  const Tensor sum =
      terms.size() == 1 ? terms[0] : builder.create("pd_op.add_n", {combine(builder, terms)});
  replace(x.value(), sum);
  return sum;
}

}  // namespace pirc
