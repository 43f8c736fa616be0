#include "ir/verifier.h"

#include <unordered_set>

#include "support/text.h"

namespace pirc {
namespace {

class Verifier {
 public:
  explicit Verifier(const Program& program) : program_(program) {}

  void checkBlock(const Block& block) {
    Values defined = block.arguments();
    visible_.insert(defined.begin(), defined.end());
    for (const Operation& op : block) {
      withErrorContext([&] { return program_.describe(op); }, [&] { checkOp(op, block); });
      for (const Region& region : op.regions) {
        for (const Block& inner : region) checkBlock(inner);
      }
      visible_.insert(op.results().begin(), op.results().end());
      defined.insert(defined.end(), op.results().begin(), op.results().end());
    }
    for (const Value* value : defined) {
      if (value->users().size() != useCounts_[value]) {
        fail("{}: a value is used outside the block that defines it", program_.sourceName);
      }
      visible_.erase(value);
    }
  }

 private:
  void checkOp(const Operation& op, const Block& block) {
    for (size_t i = 0; i < op.operands().size(); ++i) {
      if (op.operand(i) == nullptr) continue;
      if (!visible_.contains(op.operand(i))) fail("operand {} is used before it is defined", i);
      ++useCounts_[op.operand(i)];
    }
    if (op.info().has(Trait::Terminator) && &op != &block.back()) {
      fail("{} must be the last op of its block", op.name());
    }
    if (const auto* own = op.find<Verify>()) own->check(op);
  }

  const Program& program_;
  std::unordered_set<const Value*> visible_;
  std::unordered_map<const Value*, size_t> useCounts_;
};

}  // namespace

void verify(const Program& program) {
  const Block& body = program.body();
  if (body.empty() || !body.back().info().has(Trait::Terminator) ||
      !body.back().attributes.contains("names")) {
    fail("{}: the program does not end with its outputs", program.sourceName);
  }
  Verifier(program).checkBlock(body);
}

void expectOperands(const Operation& op, size_t count) {
  if (op.operands().size() != count) {
    fail("takes {}, but has {}", counted(count, "operand"), op.operands().size());
  }
  if (contains(op.operands(), nullptr)) fail("an operand is absent");
}

}  // namespace pirc
