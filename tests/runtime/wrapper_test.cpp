// What <pirc/runtime.hpp> adds to the C interface.
#include <doctest/doctest.h>

#include <array>
#include <span>

#include "fake_model.h"

namespace pirc::testing {
namespace {

static_assert(dtypeOf<const float>() == PIRC_FLOAT32 && dtypeOf<long long>() == PIRC_INT64 &&
              dtypeOf<uint8_t>() == PIRC_UINT8 && dtypeOf<bool>() == PIRC_BOOL);
static_assert(std::is_nothrow_move_constructible_v<Context> &&
              !std::is_copy_constructible_v<Context>);

TEST_CASE("tensors are views of arrays and spans, and results become spans") {
  const FakeModel model;
  Context context(&model);
  std::array<float, 64> x = {};
  x.back() = 2;
  const float b[] = {1};
  const Span<const Tensor> outputs =
      context.run({Tensor(std::span(x), std::vector<int64_t>{1, 2, 32}), Tensor(b, {1})});
  const Span<const float> values = outputs[0].values<float>();
  const std::span<const float> y = values;
  CHECK(y.size() == 64);
  CHECK(y.front() == 1);
  CHECK(y.back() == 7);
}

TEST_CASE("a model for the CPU has no stream, and nothing to wait for") {
  const FakeModel model;
  Context context(&model);
  CHECK_FAILS(context.setStream(nullptr), PIRC_INVALID_ARGUMENT,
              "model \"fake\" has no stream: it was compiled for the CPU");
  CHECK_FAILS(context.wait(), PIRC_OK, "");
}

TEST_CASE("views are checked") {
  const std::vector<int32_t> values(4);
  CHECK_FAILS(Tensor(values, {4}).values<float>(), PIRC_INVALID_ARGUMENT,
              "the tensor has type int32, not float32");
  CHECK_FAILS(Tensor(values, std::vector<int64_t>(13, 1)), PIRC_INVALID_INPUT,
              "a tensor has rank 13, but the limit is 12");

  const FakeModel model;
  const Batch batch(1, 32);
  CHECK_FAILS(Context(&model).run({batch.inputs[0], Tensor(std::span(batch.b.data(), 0), {1})}),
              PIRC_INVALID_ARGUMENT, "the data of input \"b\" is NULL");
}

}  // namespace
}  // namespace pirc::testing
