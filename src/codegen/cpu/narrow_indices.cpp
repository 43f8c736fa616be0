#include "codegen/cpu/narrow_indices.h"

#include <map>

#include "support/text.h"

namespace pirc::cpu {
namespace {

// It builds the body anew from its result, which drops the nodes that are no longer used. A node's
// narrow form is its value clamped to int32. Min, max and select commute with that.
class IndexNarrowing {
 public:
  explicit IndexNarrowing(const ScalarBody& body) : old_(body), body_(body) {
    for (const ScalarNode& node : old_.nodes) {
      ranges_.push_back(rangeOf(node));
      isCheap_.push_back(isCheapToNarrow(node));
    }
    body_.nodes.clear();
    body_.indirect.clear();
  }

  ScalarBody build() {
    body_.result = copy(old_.result);
    return std::move(body_);
  }

 private:
  using Kind = ScalarNode::Kind;
  static constexpr Range kWords = {INT32_MIN, INT32_MAX};

  static bool fits(Range range) { return range.min >= kWords.min && range.max <= kWords.max; }
  DType typeAt(int id) const { return old_.nodes[id].dtype; }

  Range rangeOf(const ScalarNode& node) const {
    using enum ScalarOp;
    if (node.dtype == DType::Bool) return {0, 1};
    if (node.dtype != DType::Int64) return isFloat(node.dtype) ? Range() : kWords;
    if (node.kind == Kind::Index) return node.expr.range();
    if (node.kind != Kind::Apply) return {};
    const Range a = ranges_[node.operands[node.op == Select ? 1 : 0]];
    const Range b = ranges_[node.operands.back()];
    switch (node.op) {
      case Cast:
      case Checked: return b;
      case Min: return {std::min(a.min, b.min), std::min(a.max, b.max)};
      case Max: return {std::max(a.min, b.min), std::max(a.max, b.max)};
      case Select: return {std::min(a.min, b.min), std::max(a.max, b.max)};
      case Add: return fits(a) && fits(b) ? Range{a.min + b.min, a.max + b.max} : Range();
      case Sub: return fits(a) && fits(b) ? Range{a.min - b.max, a.max - b.min} : Range();
      default: return {};
    }
  }

  // Whether its narrow form needs no wide value.
  bool isCheapToNarrow(const ScalarNode& node) const {
    using enum ScalarOp;
    if (node.dtype != DType::Int64) return false;
    if (node.kind == Kind::Index) return fits(rangeOf(node));
    if (node.kind != Kind::Apply) return false;
    const int last = node.operands.back();
    if (node.op == Cast) return sizeOf(typeAt(last)) <= sizeof(float) && !isHalf(typeAt(last));
    if (node.op == Checked) return isCheap_[last];
    const bool commutes = node.op == Min || node.op == Max || node.op == Select;
    const bool isExact = (node.op == Add || node.op == Sub) && fits(rangeOf(node));
    return (commutes || isExact) && isCheap_[node.operands.end()[-2]] && isCheap_[last];
  }

  // Whether to compare with `bound` in int32. No value that was clamped may then tie with it.
  bool comparesNarrow(ScalarOp op, int bound, int other, bool isLeft) const {
    const Range range = ranges_[bound];
    const bool tiesAbove = op != (isLeft ? ScalarOp::LessEqual : ScalarOp::Less);
    if (!isCheap_[bound] || range.min <= kWords.min ||
        range.max > kWords.max - (tiesAbove ? 1 : 0)) {
      return false;
    }
    // Clamping a wide value pays if that is done once for many comparisons, as in one_hot.
    return isCheap_[other] || std::ranges::any_of(old_.nodes[bound].indices, [&](DimExpr index) {
             return !contains(old_.nodes[other].indices, index);
           });
  }

  int apply(ScalarOp op, DType dtype, std::vector<int> operands) {
    return body_.add(
        {.kind = Kind::Apply, .dtype = dtype, .operands = std::move(operands), .op = op});
  }

  int number(DType dtype, int64_t value) {
    return body_.add({.kind = Kind::Index, .dtype = dtype, .expr = value});
  }

  void copyIndicesOf(DimExpr expr) {
    for (const DimExpr symbol : expr.symbols()) {
      const auto found = old_.indirect.find(symbol);
      if (found == old_.indirect.end()) continue;
      const int id = found->second;
      const int index = isCheap_[id] && fits(ranges_[id]) ? narrow(id) : copy(id);
      body_.indirect[symbol] = index;
    }
  }

  bool takesNarrowOperands(const ScalarNode& node) const {
    if (node.kind != Kind::Apply) return false;
    const int a = node.operands.front(), b = node.operands.back();
    if (node.op == ScalarOp::Cast) return isCheap_[a] && fits(ranges_[a]);
    return infoOf(node.op).givesBool &&
           (comparesNarrow(node.op, a, b, true) || comparesNarrow(node.op, b, a, false));
  }

  int copy(int id) {
    if (const auto found = copies_.find(id); found != copies_.end()) return found->second;
    ScalarNode node = old_.nodes[id];
    copyIndicesOf(node.expr);
    for (const ReductionLoop& loop : node.loops) {
      copyIndicesOf(loop.begin);
      copyIndicesOf(loop.end);
    }
    const bool narrows = takesNarrowOperands(node);
    for (int& operand : node.operands) operand = narrows ? narrow(operand) : copy(operand);
    const int added = body_.add(std::move(node));
    return copies_[id] = added;
  }

  int narrow(int id) {
    if (const auto found = narrowed_.find(id); found != narrowed_.end()) return found->second;
    const int added = isCheap_[id] ? narrowCheaply(old_.nodes[id]) : clamp(copy(id));
    return narrowed_[id] = added;
  }

  int clamp(int wide) {
    wide = apply(ScalarOp::Min, DType::Int64, {wide, number(DType::Int64, kWords.max)});
    wide = apply(ScalarOp::Max, DType::Int64, {wide, number(DType::Int64, kWords.min)});
    return apply(ScalarOp::Cast, DType::Int32, {wide});
  }

  int narrowCheaply(ScalarNode node) {
    if (node.op == ScalarOp::Cast && isFloat(typeAt(node.operands[0]))) {
      return truncate(copy(node.operands[0]));
    }
    copyIndicesOf(node.expr);
    for (int& operand : node.operands) {
      operand = typeAt(operand) == DType::Int64 ? narrow(operand) : copy(operand);
    }
    node.dtype = DType::Int32;
    return body_.add(std::move(node));
  }

  // A cast to int64 gives the lowest value from 2^63 on, and one to int32 from 2^31 on.
  int truncate(int real) {
    const auto limit = [&](double value) {
      return body_.add({.kind = Kind::Constant, .dtype = DType::Float32, .real = value});
    };
    const int isHigh = apply(ScalarOp::And, DType::Bool,
                             {apply(ScalarOp::LessEqual, DType::Bool, {limit(0x1p31), real}),
                              apply(ScalarOp::Less, DType::Bool, {real, limit(0x1p63)})});
    return apply(
        ScalarOp::Select, DType::Int32,
        {isHigh, number(DType::Int32, kWords.max), apply(ScalarOp::Cast, DType::Int32, {real})});
  }

  const ScalarBody& old_;
  ScalarBody body_;
  std::vector<Range> ranges_;
  std::vector<bool> isCheap_;
  std::map<int, int> copies_, narrowed_;
};

}  // namespace

// The indices of a scatter stay wide, since it stores lane by lane.
void narrowIndices(ScalarBody& body) {
  if (!body.accumulation) body = IndexNarrowing(body).build();
}

}  // namespace pirc::cpu
