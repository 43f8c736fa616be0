// The IR on a dialect of the test's own, since it knows no particular op.
#include <cmath>

#include "checks.h"
#include "ir/rewriter.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "support/text.h"

namespace pirc {
namespace {

struct Toy {
  OpRegistry registry;

  Toy() {
    Dialect toy = registry.dialect("toy");
    toy.define("neg").attach(Verify{[](const Operation& op) { expectOperands(op, 1); }});
    toy.define("add");
    toy.define("print", {});
    toy.define("end", {Trait::Terminator});
  }

  // Of one input, %x. The ops start on line 2.
  Program parse(const std::string& ops, const std::string& output = "%x") {
    return parseProgram(fmt::format("pir 1 program(%x: float32[N]) {{\n{}\n"
                                    "toy.end({}) {{names = [\"y\"]}} }}",
                                    ops, output),
                        "toy.pir", registry);
  }
};

std::string opsOf(const Program& program) {
  std::vector<std::string> names;
  walk(program.body(), [&](const Operation& op) { names.emplace_back(op.info().shortName()); });
  return join(names, " ");
}

TEST_CASE_FIXTURE(Toy, "ir: an interface attaches after ops of its kind exist, and only once") {
  struct Cost {
    int cycles;
  };
  const Program program = parse("%a = toy.neg(%x)");
  const Operation& op = *program.body().begin();
  CHECK(op.find<Cost>() == nullptr);
  registry.at("toy.neg").attach(Cost{3});
  CHECK(op.find<Cost>()->cycles == 3);
  CHECK_THROWS_AS(registry.at("toy.neg").attach(Cost{4}), InternalError);
}

TEST_CASE_FIXTURE(Toy, "ir: an op that no dialect defines is kept, and never dropped") {
  Program program = parse("%a = other.op(%x)");
  eraseDeadOps(program.body());
  CHECK(opsOf(program) == "op end");
  CHECK_FALSE(program.body().begin()->info().isRegistered());
  CHECK(registry.find("other.op") == nullptr);
}

TEST_CASE_FIXTURE(Toy, "ir: a value knows each of its uses") {
  Program program = parse("%a = toy.neg(%x) %b = toy.add(%a, %a)", "%b");
  const std::vector<Operation*> ops = program.body().snapshot();
  Value* negated = ops[0]->result();
  CHECK(negated->users().size() == 2);
  CHECK(negated->soleUser() == ops[1]);
  CHECK_THROWS_AS(ops[0]->erase(), InternalError);

  negated->replaceAllUsesWith(program.inputs()[0]);
  CHECK(negated->users().empty());
  CHECK(program.inputs()[0]->users().size() == 3);
  CHECK(program.inputs()[0]->soleUser() == nullptr);
  CHECK_NOTHROW(verify(program));
}

TEST_CASE_FIXTURE(Toy, "ir: a clone's regions use its own values, and the same outer ones") {
  Program program = parse("other.loop() region block(%i: int64[]) { %s = toy.add(%i, %x) }");
  ValueMap mapping;
  Block& body = program.body();
  const Block& inner = body.clone(*body.begin(), mapping, &body.back()).regions.front().front();
  CHECK(inner.back().operands() == Values{inner.arguments()[0], program.inputs()[0]});
  CHECK_NOTHROW(verify(program));
}

TEST_CASE_FIXTURE(Toy, "ir: dead pure ops go in chains and in regions") {
  Program program = parse(
      "%a = toy.neg(%x) %b = toy.neg(%a) %c = toy.add(%x, %x)"
      "other.loop() region block() { %d = toy.neg(%b) toy.print(%c) }");
  eraseDeadOps(program.body());
  CHECK(opsOf(program) == "add loop print end");
}

TEST_CASE_FIXTURE(Toy, "ir: patterns apply until none is left") {
  const Pattern cancel = [](Operation& op) -> Value* {
    const Operation* inner = op.is("toy.neg") ? definedBy(op.operand(0), "toy.neg") : nullptr;
    return inner != nullptr ? inner->operand(0) : nullptr;
  };
  Program program =
      parse("%a = toy.neg(%x) %b = toy.neg(%a) %c = toy.neg(%b) %d = toy.neg(%c)", "%d");
  applyPatterns(program.body(), {&cancel, 1});
  CHECK(opsOf(program) == "end");
  CHECK(program.outputs() == program.inputs());
}

TEST_CASE_FIXTURE(Toy, "ir: the verifier names the op that breaks an invariant") {
  CHECK_REFUSED(parse("%a = toy.neg(%x, %x)"), "toy.pir: line 2 (toy.neg): takes 1 operand");
  CHECK_REFUSED(parse("%a = toy.neg(none)"), "an operand is absent");
  CHECK_REFUSED(parse("toy.end()"), "toy.end must be the last op");

  Program program = parse("%a = toy.neg(%x)\n%b = toy.neg(%x)");
  const std::vector<Operation*> ops = program.body().snapshot();
  ops[0]->setOperand(0, ops[1]->result());
  CHECK_REFUSED(verify(program), "line 2 (toy.neg): operand 0 is used before it is defined");
  ops[0]->setOperand(0, program.inputs()[0]);
}

TEST_CASE("ir: numbers are read by value, whatever their width") {
  CHECK(Attribute(2.0).asInt() == 2);
  CHECK(Attribute(2).asReal() == 2.0);
  CHECK(Attribute(1).asBool());
  CHECK_REFUSED(Attribute(2.5).asInt(), "expected an integer, but found 2.5");
  CHECK_REFUSED(Attribute("2").asReal(), "expected a number");
  CHECK_FALSE(Attribute(0.0) == Attribute(-0.0));
}

TEST_CASE("ir: strides follow the layout") {
  Type type = Type::tensor(DType::Float32, {2, 3, 5, 7});
  CHECK(str(type.strides()) == "[105, 35, 7, 1]");
  type.layout = {0, 2, 3, 1};
  CHECK(str(type.strides()) == "[105, 1, 21, 3]");
}

TEST_CASE("ir: every kind of attribute reads back from its text") {
  const std::vector<double> reals = {0.1, -0.0, 1e300, INFINITY};
  const Attribute values[] = {true,
                              INT64_MIN,
                              3.0,
                              1e-5F,
                              -INFINITY,
                              "a \"b\"\\\n宽",
                              DType::BFloat16,
                              std::vector<Ints>{{1, 2}, {}},
                              Literal::ofReals(DType::Float64, {2, 2}, reals),
                              Literal::ofInts(DType::Float32, {100}, sequence(0, 100)),
                              Literal(DType::Float32, {}, "\x01\x23\xc0\x7f"),
                              Literal::ofInts(DType::Bool, {0}, {})};
  for (const Attribute& value : values) {
    CHECK_MESSAGE(parseAttribute(value.str()) == value, value.str());
  }
}

// The printer's own spelling, with every construct of the grammar.
constexpr std::string_view kEverything = R"pir(pir 1
source "模型.json"
symbol N input
symbol R0 derived(N, 1.2999999523162842)
symbol R1 derived(N, 0.7, float64)
symbol D0 data for "op 3 (nonzero): its length"
require (N % 2 == 0) for "--assume"
program(%x: float32[N, 3], %"two words": int64[]) {
  %7, %_0 = other.op(%x, none) {"odd key" = <N // 2>, z = [1, 2.0]} : int64[2] data[N, 3], none loc("op 0", "op", "/Net/")
  %a.b#1 = "other.spaced op"() : list<float32[?, R0] layout[1, 0], opaque<"array">> loc("op 1", "x") region block(%_1: bool[D0]) {
    toy.print(%_1, %7) loc("block 1, op 0", "print")
  } region
  toy.end(%a.b#1) {names = ["y"]} loc("the outputs", "fetch")
}
)pir";

TEST_CASE_FIXTURE(Toy, "ir: text prints as it was read") {
  CHECK(printProgram(parseProgram(kEverything, "all.pir", registry)) == std::string(kEverything));
}

TEST_CASE_FIXTURE(Toy, "ir: text that is cut short anywhere is refused") {
  for (size_t length = 0; length + 1 < kEverything.size(); ++length) {
    CHECK_REFUSED(parseProgram(kEverything.substr(0, length), "all.pir", registry), "all.pir:");
  }
}

TEST_CASE_FIXTURE(Toy, "ir: mistakes in text are given with their line") {
  CHECK_REFUSED(parse("%a = toy.neg(%b)"), "toy.pir:2: %b is not defined here");
  CHECK_REFUSED(parse("%x = toy.neg(%x)"), "%x is defined twice");
  CHECK_REFUSED(parse("other.op() region block() { %a = toy.neg(%x) }", "%a"), "%a is not defined");
  CHECK_REFUSED(parse("%a = toy.neg(%x) : float33[]"), "'float33' is not a type");
  CHECK_REFUSED(parse("other.op() {v = dense<int32[2]>[1]}"), "do not fit the type int32[2]");
  CHECK_REFUSED(parse("other.op() {v = " + std::string(5000, '[')), "past the limit");
  CHECK_REFUSED(parseProgram("pir 99", "new.pir", registry), "version 99");
}

}  // namespace
}  // namespace pirc
