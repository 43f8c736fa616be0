// The walk backwards over one block, which sums each value's gradient and asks each op for its Vjp.
#pragma once

#include <deque>
#include <set>

#include "grad/activity.h"
#include "ops/builder.h"

namespace pirc {

// What the sweeps of one request share.
class Differentiation {
 public:
  Differentiation(Program& program, ValueSet active);

  Program& program() const { return program_; }
  bool isActive(const Value* value) const { return active_.contains(value); }
  // The one stack on which branches and loops leave what their gradients need.
  Value* stack();
  // Data symbols are known by the location of their op, so each backward branch or loop has its
  // own.
  Location backwardLocation(const Operation& op);

 private:
  Program& program_;
  ValueSet active_;
  Value* stack_ = nullptr;
  std::set<std::string> controlFlowPlaces_;
};

class Sweep {
 public:
  // Appends to `backward`.
  Sweep(Differentiation& whole, Block& backward) : whole_(whole), backward_(backward) {}

  Differentiation& whole() const { return whole_; }
  bool isActive(const Value* value) const { return whole_.isActive(value); }
  // It lives as long as this does.
  Builder& builderAt(const Location& location);

  void run(const std::vector<Operation*>& forward);

  // As in Flow.
  void add(const Value* value, Tensor term);
  void addLast(const Value* value, std::function<Tensor()> term);
  void replace(const Value* value, Tensor sum);

  bool hasReached(const Value* value) const { return sums_.contains(value); }
  // The sum so far.
  Tensor gradientOf(Tensor x);

 private:
  struct Sum {
    Values terms;
    std::vector<std::function<Tensor()>> unbuilt;
  };

  Differentiation& whole_;
  Block& backward_;
  std::deque<Builder> builders_;
  std::unordered_map<const Value*, Sum> sums_;
};

}  // namespace pirc
