#include "ops/paddle/spatial.h"

#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {

bool isChannelLast(const Call& call) {
  return call
      .oneOf("data_format",
             {"NCHW", "NHWC", "NCDHW", "NDHWC", "NCL", "NLC", "NCW", "NWC", "AnyLayout"})
      .ends_with('C');
}

Tensor inChannelsFirst(const Call& call, Tensor x, const std::function<Tensor(Tensor)>& compute) {
  if (!isChannelLast(call)) return compute(x);
  return prim::moveAxis(compute(prim::moveAxis(x, -1, 1)), 1, -1);
}

void expectRank(Tensor x, int64_t rank, std::string_view name) {
  if (x.rank() != rank) fail("{} must have rank {}, but is {}", name, rank, x.type().str());
}

Ints positiveInts(const Call& call, std::string_view name, size_t count) {
  Ints values = call.ints(name);
  if (values.size() != count || std::ranges::min(values) < 1) {
    fail("{} must be {} positive numbers, but is {}", name, count, listText(values));
  }
  if (std::ranges::max(values) > kMaxDimension) {
    fail("{} is {}, which is past the limit of {}", name, listText(values), kMaxDimension);
  }
  return values;
}

std::vector<Padding> resolvePadding(const Call& call, Tensor x, const Dims& window,
                                    const Ints& strides) {
  const std::string algorithm = call.oneOf("padding_algorithm", {"EXPLICIT", "SAME", "VALID"});
  const Ints given = call.ints("paddings");
  std::vector<Padding> padding(strides.size());
  if (given.size() != padding.size() && given.size() != 2 * padding.size()) {
    fail("paddings must be {} or {} numbers, but is {}", padding.size(), 2 * padding.size(),
         listText(given));
  }
  for (size_t i = 0; i < padding.size(); ++i) {
    if (algorithm == "SAME") {
      const DimExpr size = x.shape()[i + 2];
      const DimExpr total = max((ceilDiv(size, strides[i]) - 1) * strides[i] + window[i] - size, 0);
      padding[i] = {floorDiv(total, 2), total - floorDiv(total, 2)};
    } else if (algorithm == "EXPLICIT") {
      const size_t perAxis = given.size() / padding.size();
      padding[i] = {given[i * perAxis], given[i * perAxis + perAxis - 1]};
    }
  }
  return padding;
}

DimExpr windowCount(const Call& call, Tensor x, size_t i, DimExpr span, int64_t stride,
                    DimExpr padding) {
  const DimExpr slack = x.shape()[i + 2] + padding - span;
  call.rules().require(atLeast(slack, 1 - stride), [&] {
    return fmt::format("the input {} is too small for a window of {}", str(x.shape()), span.str());
  });
  return floorDiv(max(call.rules().context().simplify(slack), 0), stride) + 1;
}

void requireNonEmptyImage(const Call& call, Tensor x) {
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    call.rules().require(atLeast(x.dim(axis), 1),
                         [&] { return fmt::format("the input {} is empty", str(x.shape())); });
  }
}

}  // namespace pirc::paddle
