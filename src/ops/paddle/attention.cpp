// The fused attention that a program has when it was exported on a GPU.
#include <limits>

#include "ops/paddle/declaration.h"
#include "ops/paddle/math.h"
#include "ops/paddle/matmul.h"
#include "ops/paddle/spatial.h"
#include "ops/prim.h"

namespace pirc::paddle {
namespace {

using namespace prim;

// The operands are [batch, tokens, heads, features]; runs of query heads may share a key head.
// With `causal`, the queries are those of the last keys, and see no later ones.
Tensor attend(const Call& c) {
  if (!c.flag("is_test") && c.real("dropout") != 0) unsupported("dropout in training mode");
  const Tensor q = c.tensor("q");
  const DType dtype = widened(q).dtype();
  const DimExpr keys = c.tensor("k").dim(1);
  const DimExpr groups = c.tensor("k").dim(2);
  const auto byGroup = [&](std::string_view name) {
    expectRank(c.tensor(name), 4, name);
    const Tensor x = moveAxis(cast(c.tensor(name), dtype), 2, 1);
    return reshape(x, {x.dim(0), groups, floorDiv(x.dim(1), groups) * x.dim(2), x.dim(3)});
  };
  const Tensor queries = byGroup("q");
  const Tensor products = matrixProduct(queries, byGroup("k"), false, true);
  Tensor scores = reshape(products, {q.dim(0), q.dim(2), q.dim(1), keys});
  scores = scores * (1 / sqrt(sizeAs(c.builder(), dtype, q.dim(3))));
  if (c.has("mask")) scores = scores + cast(c.tensor("mask"), dtype);
  if (c.flag("causal")) {
    const Tensor query = iotaAlong(c.builder(), q.dim(1), 2, 4);
    const Tensor lastSeen = query + sizeAs(c.builder(), DType::Int64, keys - q.dim(1));
    const Tensor hidden = isLess(lastSeen, iota(c.builder(), keys));
    scores = select(hidden, -std::numeric_limits<double>::infinity(), scores);
  }
  // A query that sees no key gives zeros.
  const Tensor top =
      atLeast(reduce(scores, ScalarOp::Max, {3}), std::numeric_limits<float>::lowest());
  const Tensor weights = exp(scores - top);
  const Tensor shares = weights * (1 / atLeast(reduce(weights, ScalarOp::Add, {3}), 1));
  const Tensor values = byGroup("v");
  const Tensor mixed = matrixProduct(reshape(shares, products.shape()), values);
  return cast(moveAxis(reshape(mixed, {q.dim(0), q.dim(2), q.dim(1), values.dim(3)}), 1, 2),
              q.dtype());
}

}  // namespace

void declareAttention(Declarer& ops) {
  ops.define("flash_attn",
             "Tensor q, Tensor k, Tensor v, Tensor? fixed_seed_offset, Tensor? mask, "
             "float dropout=0, bool causal=false, bool return_softmax=false, bool is_test=false, "
             "str rng_name='' "
             "-> Tensor(out), Tensor(softmax), Tensor(softmax_lse), Tensor(seed_offset)")
      .expands(attend);
}

}  // namespace pirc::paddle
