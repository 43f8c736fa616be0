// Sums of products in Einstein's notation, as batched matrix products from left to right.
#include <cctype>

#include "ops/paddle/declaration.h"
#include "ops/paddle/matmul.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

// One for each axis. The axes under `...` are numbered from the last, below all letters.
using Labels = std::string;

constexpr std::string_view kEllipsis = "...";

Labels unnamedAxes(int64_t count) {
  Labels labels;
  for (int64_t i = count; i > 0; --i) labels.push_back(static_cast<char>(i));
  return labels;
}

bool isLetter(char label) { return std::isalpha(static_cast<unsigned char>(label)) != 0; }

Labels parseLabels(std::string text, int64_t unnamed) {
  const size_t dots = text.find(kEllipsis);
  if (dots != std::string::npos) text.erase(dots, kEllipsis.size());
  if (!std::ranges::all_of(text, isLetter)) fail("{} are not all letters", inQuotes(text));
  return dots == std::string::npos ? text : text.insert(dots, unnamedAxes(unnamed));
}

Labels filtered(Labels labels, const std::function<bool(char)>& keeps) {
  std::erase_if(labels, std::not_fn(keeps));
  return labels;
}

struct Term {
  Tensor tensor;
  Labels labels;

  bool has(char label) const { return contains(labels, label); }
  int64_t axisOf(char label) const { return static_cast<int64_t>(labels.find(label)); }
  Dims sizesOf(const Labels& some) const {
    return mapTo(some, [&](char label) { return tensor.dim(axisOf(label)); });
  }
  Tensor arranged(const Labels& order) const {
    return transpose(tensor, mapTo(order, [&](char label) { return axisOf(label); }));
  }

  void takeDiagonals() {
    for (int64_t axis = std::ssize(labels) - 1; axis > 0; --axis) {
      const int64_t first = axisOf(labels[axis]);
      if (first == axis) continue;
      Builder& builder = tensor.builder();
      builder.rules().unify({tensor.dim(first)}, {tensor.dim(axis)}, "the sizes of a diagonal");
      const Tensor index = iotaAlong(builder, tensor.dim(first), first, tensor.rank());
      tensor = dropAxes(gather(tensor, Tensors{index}, Ints{axis}), {axis});
      labels.erase(axis, 1);
    }
  }

  void sumAllBut(const Labels& needed) {
    const Labels summed = filtered(labels, [&](char label) { return !contains(needed, label); });
    const Ints axes = mapTo(summed, [&](char label) { return axisOf(label); });
    tensor = dropAxes(reduce(tensor, ScalarOp::Add, axes), axes);
    labels = filtered(labels, [&](char label) { return contains(needed, label); });
  }
};

Dims joined(Dims first, const Dims& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Term contract(Term a, Term b, const Labels& needed) {
  a.sumAllBut(needed + b.labels);
  b.sumAllBut(needed + a.labels);
  const Labels batch = filtered(a.labels, [&](char l) { return b.has(l) && contains(needed, l); });
  const Labels inner = filtered(a.labels, [&](char l) { return !contains(needed, l); });
  const Labels rows = filtered(a.labels, [&](char l) { return !b.has(l); });
  const Labels columns = filtered(b.labels, [&](char l) { return !a.has(l); });

  const Dims depth = a.tensor.builder().rules().broadcast(a.sizesOf(inner), b.sizesOf(inner));
  const auto asMatrices = [&](const Term& term, const Labels& own) {
    const Tensor spread =
        broadcastTo(term.arranged(batch + own + inner), joined(term.sizesOf(batch + own), depth));
    return reshape(spread,
                   joined(term.sizesOf(batch), {product(term.sizesOf(own)), product(depth)}));
  };
  const Tensor left = asMatrices(a, rows);
  const Tensor right = moveAxis(asMatrices(b, columns), -1, -2);
  const Tensor result = inner.empty() ? left * right : matrixProduct(left, right);
  const Dims outer(result.shape().begin(), result.shape().end() - 2);
  return {reshape(result, joined(joined(outer, a.sizesOf(rows)), b.sizesOf(columns))),
          batch + rows + columns};
}

Tensor einsum(const Call& c) {
  std::string equation = c.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  if (arrow == std::string::npos) fail("the equation {} has no arrow", inQuotes(equation));
  const Tensors operands = c.tensors("x");
  if (std::ranges::count(equation, ',') + 1 != std::ssize(operands)) {
    fail("the equation {} does not fit {}", inQuotes(equation),
         counted(operands.size(), "operand"));
  }
  std::vector<Term> terms;
  int64_t mostUnnamed = 0;
  size_t begin = 0;
  for (const Tensor& operand : operands) {
    const size_t end = std::min(equation.find(',', begin), arrow);
    const std::string text = equation.substr(begin, end - begin);
    const int64_t unnamed = operand.rank() - std::ranges::count_if(text, isLetter);
    terms.push_back({operand, parseLabels(text, unnamed)});
    if (std::ssize(terms.back().labels) != operand.rank()) {
      fail("{} does not label the axes of {}", inQuotes(text), operand.type().str());
    }
    terms.back().takeDiagonals();
    mostUnnamed = std::max(mostUnnamed, unnamed);
    begin = std::min(end + 1, arrow);
  }

  const Labels wanted = parseLabels(equation.substr(arrow + 2), mostUnnamed);
  Term result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    Labels needed = wanted;
    for (const Term& later : std::span(terms).subspan(i + 1)) needed += later.labels;
    result = contract(result, terms[i], needed);
  }
  result.sumAllBut(wanted);
  if (result.labels.size() != wanted.size()) {
    fail("the result of {} repeats a label, or has a new one", inQuotes(equation));
  }
  return result.arranged(wanted);
}

}  // namespace

void declareEinsum(Declarer& ops) {
  ops.define("einsum",
             "Tensor[] x, str equation -> Tensor(out), Tensor[](inner_cache), Tensor[](xshape)")
      .legacy("einsum", "Operands=x, InnerCache=inner_cache")
      .expands(einsum);
}

}  // namespace pirc::paddle
