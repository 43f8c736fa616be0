// Builds loop IR. Equal computations are made once, and each that has no effect and reads no memory
// goes to the outermost loop that has its operands. So a schedule states every address in full.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <span>
#include <unordered_map>

#include "codegen/body/point.h"
#include "codegen/cpu/loop/ir.h"
#include "symbolic/condition.h"

namespace pirc::loop {

// All the scratch buffers of a kernel together. docs/c-api.md states this size.
inline constexpr int64_t kMostScratchBytes = int64_t{480} << 10;

using Refs = std::vector<Ref>;

struct Address {
  Ref pointer;
  int64_t displacement = 0;  // in bytes
};

class Builder {
 public:
  using Body = std::function<void()>;

  // The kernel's arguments are `buffers` pointers, and then `sizes()`.
  explicit Builder(int buffers) : buffers_(buffers) {}

  const Dims& sizes() const { return sizes_; }
  // A number that divides that of the tasks. A call that starts between its multiples repeats some
  // work, which pays only if threads would otherwise be idle.
  DimExpr grain() const { return grain_; }
  void setGrain(DimExpr grain) { grain_ = grain; }
  Kernel finish();

  ValueType typeOf(Ref value) const { return kernel_.instructions[value].type; }
  // Whether the value can be used where the builder now stands.
  bool isVisible(Ref value) const;
  // Each loop body and branch is a scope with a number of its own.
  int scope() const { return scopes_.back().serial; }
  bool isOpen(int scope) const { return std::ranges::count(scopes_, scope, &Scope::serial) > 0; }

  // ---- Indices

  Ref index(DimExpr expr);
  // A symbol for an int64 value.
  DimExpr name(Ref value, Range range = {0, Range::kNoMax}, Congruence congruence = {});
  // A symbol for `expr`, so that it is computed once and not multiplied out.
  DimExpr name(DimExpr expr);
  Ref holds(const Condition& condition);
  Ref within(DimExpr value, DimExpr size);

  // ---- Values

  Ref integer(DType dtype, int64_t value);
  Ref real(DType dtype, double value);
  Ref zero(ValueType type);
  // Scalars among vectors are splat.
  Ref apply(ScalarOp op, std::vector<Ref> operands);
  Ref dot(Ref sums, Ref a, Ref b, Factors factors = Factors::Plain);
  Ref matrixDot(Ref sums, Ref a, Ref b, Factors factors = Factors::Plain);
  Ref cast(Ref value, DType dtype);
  // The lanes change with the size of the type, which must not be a 16-bit float.
  Ref bitcast(Ref value, DType dtype);
  Ref quantize(Ref value, DType dtype);
  Ref splat(Ref value, int lanes);
  Ref pack(std::vector<Ref> scalars);
  Ref extract(Ref vector, int first, int lanes = 1);
  // Two or more lanes of two vectors of one type, counted through both.
  Ref shuffle(Ref a, Ref b, std::vector<int> picks);
  // Each of the bytes, which are below 16, is replaced by that entry of the table.
  Ref lookup(Ref bytes, std::vector<int> table, DType dtype);
  // Of a power of two of vectors of one type.
  Ref concat(std::span<const Ref> vectors);
  // Combines the two halves of a vector, again and again, until one lane is left.
  Ref reduceLanes(Ref vector, const std::function<Ref(Ref, Ref)>& combine);
  Ref reduceLanes(Ref vector, ScalarOp combiner);
  Ref pin(Ref value);

  // ---- Memory. Equal loads are one, except from scratch: no kernel reads any other element both
  // before and after writing it.

  // Gives the position of a new buffer, which lasts for one call of the kernel.
  int addScratch(int64_t bytes);
  // The same, for a buffer that needs no position.
  Ref scratch(int64_t bytes);
  // One buffer for all that ask, as long as the longest request. It serves the stages of a chain in
  // turn.
  Ref sharedScratch(int64_t bytes);
  Ref buffer(int position);
  // While `body` runs, these are the buffers, so that one kernel's loops can stand within another.
  void withBuffers(Refs buffers, const Body& body);
  bool isInScratch(Ref pointer) const;
  Ref zeros(int64_t bytes);
  Address address(Ref pointer, DType element, DimExpr offset);
  Address advance(Address address, DType element, DimExpr offset);
  Ref pointer(Address address);
  Ref load(Address address, DType dtype, int lanes = 1, DimExpr count = 1);
  void store(Ref value, Address address, DimExpr count = 1);
  // Each line of `bytes`.
  void prefetch(Address address, Cache level, int64_t bytes = 1);

  Ref variable(Ref initial);
  Ref get(Ref variable);
  void set(Ref variable, Ref value);

  // ---- Control

  void require(Ref condition, DimExpr count);
  void loop(DimExpr begin, DimExpr end, int64_t step, const std::function<void(DimExpr)>& body);
  void when(const Condition& condition, const Body& then, const Body& otherwise = {});
  // The values that one or the other gives.
  Refs choose(const Condition& condition, const std::function<Refs()>& then,
              const std::function<Refs()>& otherwise);
  // Makes a task of each point in a box, the last index fastest. Returns their number.
  DimExpr forTasks(const Dims& extents, const std::function<void(const Dims&)>& body);
  // The same, but tasks that differ only in the last index come together: from the point up to
  // `end`.
  DimExpr forTaskRuns(const Dims& extents,
                      const std::function<void(const Dims&, DimExpr end)>& body);
  // Covers a range by vectors, which come `unroll` at a time wherever that many are left.
  void forStrips(DimExpr begin, DimExpr end, int lanes, int unroll,
                 const std::function<void(const std::vector<Strip>&)>& body);

 private:
  struct Scope {
    int serial = 0;
    std::vector<Ref> instructions;
  };
  struct Home {
    size_t depth;
    int serial;
  };
  struct Term {
    Ref factor;
    DimExpr coefficient;
  };
  struct Sum {
    std::vector<Term> terms;  // those of outer loops first
    int64_t constant = 0;
  };

  Ref create(Computation computation, size_t depth);
  Ref append(Computation computation, size_t depth);
  Ref append(Computation computation) { return append(std::move(computation), scopes_.size() - 1); }
  Ref reuseOrAppend(Computation computation, size_t depth);
  Ref pure(Computation computation);
  std::vector<Ref> nested(const Body& body);
  std::vector<Ref> withCount(std::vector<Ref> operands, int lanes, DimExpr count);

  void checkScratch() const;

  Sum sumOf(DimExpr expr);
  Ref valueOf(const Term& term);
  Ref sizeArgument(DimExpr size);
  Ref quotient(DimExpr a, DimExpr b);
  Ref lowerIndex(DimExpr expr);

  int buffers_;
  Refs scratches_, stageBuffers_;
  Ref sharedScratch_ = kNone;
  Dims sizes_;
  DimExpr grain_ = 1;
  Kernel kernel_;
  std::vector<Home> homes_;
  std::vector<Scope> scopes_ = {Scope()};
  int scopesOpened_ = 0;
  std::map<Computation, Ref> known_;
  std::unordered_map<DimExpr, Ref> indices_;
};

// The strips that cover `count` values from `first`.
std::vector<Strip> stripsFor(DimExpr first, int64_t count, int lanes);

}  // namespace pirc::loop
