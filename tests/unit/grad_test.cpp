#include "checks.h"
#include "grad/gradients.h"
#include "grad/paddle/rules.h"
#include "grad/vjp.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "ops/inference.h"
#include "ops/paddle/registry.h"
#include "support/files.h"
#include "support/text.h"

namespace pirc {
namespace {

struct Differentiable {
  OpRegistry registry;

  Differentiable() {
    registerOps(registry);
    attachGradients(registry);
  }

  // Of one input, %x. The ops give %y.
  Program parse(const std::string& ops) {
    Program program = parseProgram(
        fmt::format(
            R"(pir 1 program(%x: float32[N]) {{ {} builtin.output(%y) {{names = ["y"]}} }})", ops),
        "test.pir", registry);
    inferShapes(program);
    return program;
  }
};

TEST_CASE_FIXTURE(Differentiable, "grad: every primitive that can carry a gradient has one") {
  const std::vector<std::string_view> without = {
      // They take no floats, or give none.
      "and", "constant", "dims", "equal", "floor_div", "generator", "iota", "quantize", "less",
      "less_equal", "not_equal", "or", "require", "shift_left", "shift_right", "size", "xor",
      // What they compute is hidden.
      "call", "external", "pure_external",
      // They carry nothing, or reach only one other rank.
      "barrier", "join", "receive", "receive_shape", "ring_devices", "ring_members", "ring_place",
      "send",
      // Passes make them, after differentiation.
      "depthwise_conv", "grouped_matmul", "packed_conv", "packed_matmul", "unread",
      "winograd_conv"};
  for (const OpInfo* info : registry.ops()) {
    // A composite has the gradient of its decomposition.
    if (info->dialect() != "prim" || info->find<Decomposition>() != nullptr) continue;
    CHECK_MESSAGE((info->find<Vjp>() == nullptr) == contains(without, info->shortName()),
                  info->name());
  }
}

// tests/gradients checks that each of the list is in some case.
TEST_CASE_FIXTURE(Differentiable, "grad: the tests' list has every op with a rule") {
  std::string names;
  for (const OpInfo* info : registry.ops()) {
    if (info->dialect() != "grad" && info->find<Vjp>() != nullptr) names += info->name() + "\n";
  }
  CHECK(names == readFile(PIRC_OPS_WITH_RULES));
}

TEST_CASE("grad: gradients attach from outside, and only once") {
  OpRegistry registry;
  registerOps(registry);
  CHECK(registry.at("prim.exp").find<Vjp>() == nullptr);
  attachGradients(registry);
  CHECK(registry.at("prim.exp").find<Vjp>() != nullptr);
  CHECK_THROWS_AS(registry.at("prim.exp").attach(Vjp{}), InternalError);
}

TEST_CASE_FIXTURE(Differentiable, "grad: held values follow their decompositions") {
  Program program = parse("%unused = pd_op.sin(%x) %y = pd_op.exp(%x)");
  Values held = {program.body().begin()->result(), nullptr, program.outputs()[0]};
  const Values gradients =
      appendGradients(program, {.of = program.outputs(), .wrt = program.inputs()}, held);
  verify(program);
  CHECK(held[0]->definingOp()->is("prim.sin"));
  CHECK(held[1] == nullptr);
  CHECK(held[2] == program.outputs()[0]);
  CHECK(gradients[0]->type.str() == "float32[N]");
}

TEST_CASE_FIXTURE(Differentiable, "grad: a refusal leaves a whole program") {
  Program program = parse(R"(%a = pd_op.exp(%x) %y = prim.call(%a)
      {function = "pirc_kernel_philox", dtype = float32, shape = [2], sizes = [2], tasks = 1})");
  Values held = {program.body().begin()->result()};
  CHECK_REFUSED(appendGradients(program, {.of = program.outputs(), .wrt = held}, held),
                "prim.call has none");
  verify(program);
  CHECK(held[0]->definingOp()->is("prim.exp"));
  CHECK(held[0]->soleUser() == program.outputs()[0]->definingOp());
}

}  // namespace
}  // namespace pirc
