#include "ops/paddle/declaration.h"
#include "ops/paddle/spatial.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

struct Moments {
  Tensor mean, centred, variance;
};

// Two passes, because the mean of squares less the squared mean cancels badly.
Moments momentsOf(Tensor x, const Ints& axes) {
  const Tensor average = mean(x, axes);
  const Tensor centred = x - average;
  return {average, centred, mean(centred * centred, axes)};
}

Results batchNorm(const Call& c) {
  const Tensor x = c.x();
  const int64_t channelAxis = x.rank() == 1 ? 0 : x.axis(isChannelLast(c) ? -1 : 1);
  const auto perChannel = [&](std::string_view name) {
    c.rules().unify(c.tensor(name).shape(), {x.dim(channelAxis)},
                    fmt::format("the shape of '{}' and the number of channels", name));
    return alongAxis(c.tensor(name), channelAxis, x.rank());
  };
  const auto normalize = [&](Tensor average, Tensor variance) {
    const Tensor deviation = sqrt(variance + c.real("epsilon"));
    const Tensor factor = c.has("scale") ? perChannel("scale") / deviation : 1 / deviation;
    const Tensor moved = average * factor;
    const Tensor shift = c.has("bias") ? perChannel("bias") - moved : 0 - moved;
    return x * factor + shift;
  };
  if (c.flag("use_global_stats") || (c.flag("is_test") && !c.flag("trainable_statistics"))) {
    const Tensor average = perChannel("mean");
    return {normalize(average, perChannel("variance")), c.tensor("mean"), c.tensor("variance")};
  }
  Ints others = sequence(0, x.rank());
  others.erase(others.begin() + channelAxis);
  const Moments moments = momentsOf(x, others);
  return normalize(moments.mean, moments.variance);
}

Results layerNorm(const Call& c) {
  const Tensor x = c.x();
  const int64_t first = x.axis(c.integer("begin_norm_axis"));
  const Dims outer(x.shape().begin(), x.shape().begin() + first);
  const Dims inner(x.shape().begin() + first, x.shape().end());
  const Moments moments = momentsOf(x, sequence(first, x.rank()));
  Tensor y = moments.centred * (1 / sqrt(moments.variance + c.real("epsilon")));
  if (c.has("scale")) y = y * reshape(c.tensor("scale"), inner);
  if (c.has("bias")) y = y + reshape(c.tensor("bias"), inner);
  return {y, reshape(moments.mean, outer), reshape(moments.variance, outer)};
}

struct Softmax {
  // Paddle clips here, so a masked element's logarithm is about -64, not minus infinity.
  static constexpr double kLowest = -64;

  Ints axes;
  Tensor shifted, exponentials, sum;

  explicit Softmax(const Call& c)
      : axes(c.x().rank() == 0 ? Ints() : Ints(1, c.integer("axis"))),
        shifted(atLeast(c.x() - reduce(c.x(), ScalarOp::Max, axes), kLowest)),
        exponentials(exp(shifted)),
        sum(reduce(exponentials, ScalarOp::Add, axes)) {}
};

}  // namespace

void declareNormalization(Declarer& ops) {
  ops.define("batch_norm",
             "Tensor x, Tensor mean, Tensor variance, Tensor? scale, Tensor? bias, "
             "bool is_test=false, float momentum=0.9, float epsilon=1e-5, str data_format='NCHW', "
             "bool use_global_stats=false, bool trainable_statistics=false "
             "-> Tensor(out), Tensor(mean_out), Tensor(variance_out), Tensor(saved_mean), "
             "Tensor(saved_variance), Tensor(reserve_space)")
      .legacy("batch_norm",
              "Y=out, MeanOut=mean_out, VarianceOut=variance_out, SavedMean=saved_mean, "
              "SavedVariance=saved_variance, ReserveSpace=reserve_space, data_layout=data_format")
      .expands(batchNorm);

  ops.define("layer_norm",
             "Tensor x, Tensor? scale, Tensor? bias, float epsilon=1e-5, int begin_norm_axis=1 "
             "-> Tensor(out), Tensor(mean), Tensor(variance)")
      .legacy("layer_norm", "Y=out")
      .expands(layerNorm);

  ops.define("softmax", "Tensor x, int axis=-1 -> Tensor(out)")
      .legacy("softmax")
      .expands([](const Call& c) {
        const Softmax parts(c);
        return parts.exponentials * (1 / parts.sum);
      });

  ops.define("log_softmax", "Tensor x, int axis=-1 -> Tensor(out)")
      .legacy("log_softmax")
      .expands([](const Call& c) {
        const Softmax parts(c);
        return parts.shifted - log(parts.sum);
      });
}

}  // namespace pirc::paddle
