#include "ops/contractions.h"
#include "ops/prim.h"
#include "passes/cpu/passes.h"
#include "passes/generic/axes.h"
#include "passes/generic/linear_layers.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace prim;

// A bias or an activation: elementwise ops on one tensor and on constants for each channel. Nothing
// else uses any of those values.
class ChannelFunction {
 public:
  ChannelFunction(Value* result, int64_t axis) : result_(result), axis_(axis), argument_(result) {
    constexpr size_t kMostOps = 32;
    std::unordered_map<Value*, size_t> uses = {{result, 1}};
    const auto canPass = [](const auto& entry) {
      const auto& [value, count] = entry;
      const std::optional<ScalarOp> scalarOp = scalarOpOf(value->definingOp());
      return scalarOp && scalarOp != ScalarOp::Checked && count == value->users().size();
    };
    for (size_t ops = 0; ops < kMostOps; ++ops) {
      const auto next = std::ranges::find_if(uses, canPass);
      if (next == uses.end()) break;
      const Operation& op = *next->first->definingOp();
      uses.erase(next);
      for (Value* operand : op.operands()) {
        if (finiteChannelConstant(operand, axis) == nullptr) ++uses[operand];
      }
      if (uses.size() == 1 && uses.begin()->second == uses.begin()->first->users().size()) {
        argument_ = uses.begin()->first;
      }
    }
  }

  Value* argument() const { return argument_; }

  Tensor ofImage(Tensor image) const {
    ValueMap done = {{argument_, image.value()}};
    return rebuild(image, result_, done);
  }

 private:
  Tensor rebuild(Tensor image, Value* value, ValueMap& done) const {
    Builder& builder = image.builder();
    if (const auto known = done.find(value); known != done.end()) return builder(known->second);
    if (Value* stored = finiteChannelConstant(value, axis_)) {
      return broadcastTo(alongAxis(builder(stored), 1, image.rank()), image.shape());
    }
    const Operation& op = *value->definingOp();
    const Tensors operands =
        mapTo(op.operands(), [&](Value* operand) { return rebuild(image, operand, done); });
    const Tensor result = builder.create(op.name(), operands, op.attributes);
    result.value()->definingOp()->location = op.location;
    done[value] = result.value();
    return result;
  }

  Value* result_;
  int64_t axis_;
  Value* argument_;
};

bool isDepthwise(const Operation* op) {
  if (op == nullptr || !op->is(kConv) || op->result()->type.rank() != 4) return false;
  const Dims& filter = op->operand(1)->type.shape;
  return filter[0] == ConvGeometry::of(*op).groups && filter[1] == 1;
}

bool isDense(const Operation* op) {
  return op != nullptr && op->is(kMatmul) && typesOf(*op).isUniform() &&
         definedBy(op->operand(1), kConstant) != nullptr && op->operand(1)->type.rank() == 2 &&
         op->operand(1)->type.count() != 0;
}

Tensor asConvolution(const Operation& matmul, Tensor image) {
  const Tensor matrix = image.builder()(matmul.operand(1));
  const Tensor filter = reshape(transpose(matrix, {1, 0}), {matrix.dim(1), matrix.dim(0), 1, 1});
  const Tensor result =
      conv({image, filter}, {{1, 1}, {1, 1}, Dims(2, 0), {image.dim(2), image.dim(3)}});
  result.value()->definingOp()->location = matmul.location;
  return result;
}

Value* convolveBefore(Program& program, Operation& depthwise) {
  if (!isDepthwise(&depthwise)) return nullptr;
  const AxisPath path(depthwise.operand(0), 1);
  const ChannelFunction between(path.source(), path.sourceAxis());
  const Operation* matmul = between.argument()->definingOp();
  if (!isDense(matmul) || path.sourceAxis() != channelAxis(*matmul) ||
      &matmul->block() != &depthwise.block() || path.source()->users().size() != 1) {
    return nullptr;
  }
  Builder builder(program, depthwise);
  const Tensor wide = asConvolution(*matmul, path.follow(builder(matmul->operand(0))));
  return withFactors(depthwise, between.ofImage(wide), builder(depthwise.operand(1))).value();
}

Value* convolveAfter(Program& program, Operation& matmul) {
  if (!isDense(&matmul)) return nullptr;
  const ChannelFunction between(matmul.operand(0), channelAxis(matmul));
  // The function reads its argument several times, and nothing else does.
  const bool isPrivate = between.argument() != matmul.operand(0);
  const AxisPath path(between.argument(), channelAxis(matmul), isPrivate);
  if (path.sourceAxis() != 1 || path.source()->users().size() != 1) return nullptr;
  const Operation* depthwise = ChannelFunction(path.source(), 1).argument()->definingOp();
  if (!isDepthwise(depthwise) || &depthwise->block() != &matmul.block()) return nullptr;
  Builder builder(program, matmul);
  return path.follow(asConvolution(matmul, between.ofImage(builder(path.source())))).value();
}

}  // namespace

void convolveTokens(Program& program) {
  rewriteLinearLayers(program, [&](Operation& op) {
    return op.is(kMatmul) ? convolveAfter(program, op) : convolveBefore(program, op);
  });
}

}  // namespace pirc
