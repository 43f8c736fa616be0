#include <unordered_set>

#include "ir/rewriter.h"
#include "ops/blocks.h"
#include "ops/builtin.h"
#include "ops/cache.h"
#include "ops/control_flow.h"
#include "passes/generic/caches.h"

namespace pirc {
namespace {

// An operand of a loop or a yield, which becomes an argument or a result.
struct Passing {
  Operation* op;
  size_t operand;
  Values receivers;

  Value* value() const { return op->operand(operand); }
};

class UnreadFinder {
 public:
  explicit UnreadFinder(Block& body) {
    collect(body);
    while (!waiting_.empty()) {
      const Value* value = waiting_.back();
      waiting_.pop_back();
      if (value == nullptr || !read_.insert(value).second) continue;
      const auto [first, last] = sources_.equal_range(value);
      for (auto source = first; source != last; ++source) waiting_.push_back(source->second);
      if (const Operation* op = value->definingOp(); op != nullptr && !isControlFlow(*op)) {
        waiting_.insert(waiting_.end(), op->operands().begin(), op->operands().end());
      }
    }
  }

  std::vector<Passing> unread() const {
    std::vector<Passing> found = passings_;
    std::erase_if(found, [&](const Passing& passing) {
      return std::ranges::any_of(passing.receivers, [&](Value* x) { return read_.contains(x); });
    });
    return found;
  }

 private:
  void collect(Block& block) {
    for (Operation& op : block) {
      if (isControlFlow(op)) {
        addPassings(op, op);
        for (Block* inner : blocksOf(op)) {
          collect(*inner);
          addPassings(inner->back(), op);
        }
      } else if (!op.info().has(Trait::Pure) && !op.is(kYieldOp)) {
        waiting_.insert(waiting_.end(), op.operands().begin(), op.operands().end());
      }
    }
  }

  void addPassings(Operation& op, Operation& controlFlow) {
    const size_t first = op.operands().size() - forwardedOperands(op, controlFlow).size();
    if (first > 0) waiting_.push_back(op.operand(0));
    for (size_t i = first; i < op.operands().size(); ++i) {
      Passing passing = {&op, i, {controlFlow.result(i - first)}};
      if (controlFlow.is(kWhileOp)) {
        passing.receivers.push_back(blocksOf(controlFlow).front()->arguments()[i - first]);
      }
      // The contents of a small value may be part of its type, and it costs nothing.
      const Value* value = passing.value();
      const bool stays = value == nullptr || !value->type.isTensor() || value->type.isTrackable();
      for (const Value* receiver : passing.receivers) {
        sources_.emplace(receiver, value);
        if (stays) waiting_.push_back(receiver);
      }
      passings_.push_back(passing);
    }
  }

  std::vector<Passing> passings_;
  std::unordered_multimap<const Value*, const Value*> sources_;
  std::vector<const Value*> waiting_;
  std::unordered_set<const Value*> read_;
};

}  // namespace

void dropUnread(Program& program) {
  for (const Passing& passing : UnreadFinder(program.body()).unread()) {
    if (definedBy(passing.value(), kUnreadOp) != nullptr) continue;
    Builder builder(program, *passing.op);
    passing.op->setOperand(passing.operand, unreadLike(builder, passing.value()->type).value());
  }
  eraseDeadOps(program.body());
}

}  // namespace pirc
