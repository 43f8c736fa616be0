#include "quantize/matrices.h"

#include <array>
#include <cmath>

#include "analysis/weights.h"
#include "ir/rewriter.h"
#include "ops/builtin.h"
#include "ops/composite.h"
#include "ops/contractions.h"
#include "ops/control_flow.h"
#include "ops/prim/groups.h"
#include "ops/state.h"
#include "support/text.h"

namespace pirc::quantizer {
namespace {

bool multipliesBy(const Operation& op, const Value* matrix) {
  return op.is(prim::kMatmul) && op.operand(1) == matrix && op.operand(0) != matrix;
}

bool takesRowsOf(const Operation& op, const Value* table) {
  return op.is(prim::kGather) && op.operand(0) == table && prim::indexedAxes(op) == Ints{0} &&
         op.operand(1)->type.shape.back() == 1;
}

bool convertsFloats(const Operation& op) {
  return prim::scalarOpOf(&op) == ScalarOp::Cast && isFloat(op.result()->type.dtype);
}

// Whether some op that uses the value, or a result of the ops that `passesOn`, is a `match`.
bool flowsTo(const Value* start, bool (*passesOn)(const Operation&),
             bool (*match)(const Operation& user, const Value* operand)) {
  std::unordered_set<const Value*> seen;
  std::vector<const Value*> waiting = {start};
  while (!waiting.empty()) {
    const Value* value = waiting.back();
    waiting.pop_back();
    if (!isFloat(value->type.dtype) || !seen.insert(value).second) continue;
    for (const Operation* user : value->users()) {
      if (match(*user, value)) return true;
      if (passesOn(*user)) std::ranges::copy(user->results(), std::back_inserter(waiting));
    }
  }
  return false;
}

// Whether it multiplies another activation element by element, as sines and cosines of positions
// do. A constant or a mask of whole rows is none.
bool scalesActivations(const Value* rows) {
  const auto moves = [](const Operation& op) {
    return op.find<IndexMap>() != nullptr || op.is(prim::kConcat) || convertsFloats(op);
  };
  return flowsTo(rows, moves, [](const Operation& user, const Value* factor) {
    if (prim::scalarOpOf(&user) != ScalarOp::Mul) return false;
    const Value* other = user.operand(user.operand(0) == factor ? 1 : 0);
    return other != factor && definedBy(other, prim::kBroadcast) == nullptr &&
           definedBy(other, prim::kConstant) == nullptr;
  });
}

// What a branch or an iteration passes on is taken to reach one.
bool reachesLayer(const Value* product) {
  const auto anyOp = [](const Operation&) { return true; };
  return flowsTo(product, anyOp, [](const Operation& user, const Value*) {
    return prim::isContraction(user) || isComposite(user) || isControlFlow(user) ||
           user.is(kYieldOp);
  });
}

class Surveyor {
 public:
  explicit Surveyor(Program& program) : program_(program) {}

  MatrixSurvey run() {
    walk(program_.body(), [&](Operation& op) {
      if (!op.is(prim::kConstant) || !isFloat(op.result()->type.dtype)) return;
      candidates_ = {{{&op, false}, {&op, true}}};
      follow(op, op.result(), false);
      for (const Matrix& matrix : candidates_) {
        if (!matrix.readers.empty()) consider(matrix);
      }
    });
    return std::move(survey_);
  }

 private:
  void follow(const Operation& constant, const Value* value, bool isTransposed) {
    const bool isMatrix = value->type.rank() == 2;
    for (Operation* user : value->users()) {
      if (convertsFloats(*user) || user->is(prim::kTranspose)) {
        follow(constant, user->result(), isTransposed != user->is(prim::kTranspose));
      } else if (isMatrix && multipliesBy(*user, value)) {
        candidates_[isTransposed ? 0 : 1].readers.push_back(user);
      } else if (isMatrix && takesRowsOf(*user, value)) {
        candidates_[isTransposed ? 1 : 0].readers.push_back(user);
      } else if (isWeightMatrix(constant.result())) {
        leave(*user, whyNoReader(*user, value));
      }
    }
  }

  static std::string whyNoReader(const Operation& user, const Value* weights) {
    if (prim::isConvolution(user)) return "a convolution";
    if (user.is(kReadStateOp)) return "the program can change these weights";
    if (!user.is(prim::kMatmul)) return "neither a matmul nor a lookup of rows";
    return user.operand(0) == weights ? "the weights are the left factor" : "a batch of matrices";
  }

  void consider(const Matrix& matrix) {
    const std::string reason = obstacleTo(matrix);
    if (reason.empty()) {
      survey_.matrices.push_back(matrix);
      return;
    }
    for (const Operation* reader : matrix.readers) leave(*reader, reason);
  }

  // Empty if there is none.
  std::string obstacleTo(const Matrix& matrix) const {
    // Narrower ones, such as a router's, would be mostly padding, and their errors count most.
    constexpr int64_t kFewestRows = 16;
    const WeightRows rows = matrix.rows();
    const auto isFloat64 = [](const Operation* op) {
      return op->result()->type.dtype == DType::Float64;
    };
    if (isFloat64(matrix.constant) || std::ranges::any_of(matrix.readers, isFloat64)) {
      return "in float64";
    }
    if (rows.count() < kFewestRows || rows.depth() < kSmallestGroup) return "too small to gain";

    const std::vector<float> peaks = rowPeaks(rows);
    const auto isNotFinite = [](float peak) { return !std::isfinite(peak); };
    const auto bad = std::ranges::find_if(peaks, isNotFinite);
    const bool isMultiplied = matrix.isMultiplied();
    if (bad != peaks.end() && (isMultiplied || std::isnan(*bad))) {
      fail("{}: the weights of {} {} hold {}, which cannot be quantised",
           program_.describe(*matrix.readers[0]), isMultiplied ? "output channel" : "row",
           bad - peaks.begin(), std::isnan(*bad) ? "a NaN" : "an infinity");
    }
    // A level could round past the greatest float.
    if (std::ranges::max(peaks) >= 0x1p126F) return "values near infinity, as in a mask";
    const auto scales = [](const Operation* op) { return scalesActivations(op->result()); };
    if (!isMultiplied && std::ranges::any_of(matrix.readers, scales)) {
      return "a table of factors, as for rotary positions";
    }
    return "";
  }

  void leave(const Operation& op, std::string reason) {
    FloatLayer layer = {op.location, std::move(reason)};
    if (!contains(survey_.floatLayers, layer)) survey_.floatLayers.push_back(std::move(layer));
  }

  Program& program_;
  // The two ways to read the constant at hand.
  std::array<Matrix, 2> candidates_ = {};
  MatrixSurvey survey_;
};

}  // namespace

WeightRows Matrix::rows() const { return {prim::constantValue(*constant), isTransposed}; }

bool Matrix::isMultiplied() const {
  return std::ranges::any_of(readers, [](const Operation* op) { return op->is(prim::kMatmul); });
}

bool Matrix::isHead() const {
  // A tied one is, even if a loop passes its logits on.
  return isMultiplied() && std::ranges::any_of(readers, [](const Operation* reader) {
           return reader->is(prim::kGather) || !reachesLayer(reader->result());
         });
}

Matrix Matrix::in(const ValueMap& copies) const {
  const auto copyOf = [&](const Operation* op) { return copies.at(op->result())->definingOp(); };
  return {copyOf(constant), isTransposed, mapTo(readers, copyOf)};
}

void Matrix::replaceBy(Program& program, const RoundedGroups& groups) const {
  Builder atConstant(program, *constant);
  const Tensor codes = prim::learned(atConstant, groups.codes);
  const Tensor scales = prim::learned(atConstant, groups.scales);
  Value* weights = prim::dequantizeGroups(codes, scales, {rows().depth(), groups.levels}).value();
  for (Operation* reader : readers) {
    Builder builder(program, *reader);
    const auto multiply = [&] {
      const Tensor x = prim::cast(builder(reader->operand(0)), DType::Float32);
      return prim::matmul(x, prim::transpose(builder(weights), {1, 0}));
    };
    const Tensor result =
        reader->is(prim::kMatmul)
            ? multiply()
            : prim::gather(builder(weights), Tensors{builder(reader->operand(1))}, Ints{0});
    replaceOp(*reader, {prim::cast(result, reader->result()->type.dtype).value()});
  }
}

MatrixSurvey findMatrices(Program& program) { return Surveyor(program).run(); }

bool transposesForReaders(const Operation& op) {
  if (!op.is(prim::kTranspose) || op.result()->type.rank() != 2) return false;
  return std::ranges::all_of(op.result()->users(), [&](const Operation* user) {
    return multipliesBy(*user, op.result()) || takesRowsOf(*user, op.result());
  });
}

}  // namespace pirc::quantizer
