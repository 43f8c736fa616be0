#include "quantize/trial_run.h"

#include <cmath>
#include <map>

#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/control_flow.h"
#include "ops/prim.h"
#include "quantize/float_program.h"
#include "quantize/program_copy.h"
#include "quantize/pseudorandom.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace pirc::quantizer {
namespace {

// More tokens gave no better weights.
constexpr int64_t kTokens = 512, kLength = 128, kMostRuns = 64;

// ---- The inputs

// The block's argument of which the indices are only a copy, or null.
const Value* sourceOfIndices(const Value* indices) {
  while (const Operation* op = indices->definingOp()) {
    const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(op);
    // A select sets padding aside, or counts from the end.
    const bool keepsLast = scalarOp == ScalarOp::Cast || scalarOp == ScalarOp::Copy ||
                           scalarOp == ScalarOp::Checked || scalarOp == ScalarOp::Select;
    if (!keepsLast && op->find<IndexMap>() == nullptr) return nullptr;
    indices = op->operands().back();
  }
  return indices;
}

// The input that indexes one of the matrices, or null.
const Value* tokensOf(const Program& program, std::span<const Matrix> matrices) {
  for (const Matrix& matrix : matrices) {
    for (const Operation* reader : matrix.readers) {
      const Value* source =
          reader->is(prim::kGather) ? sourceOfIndices(reader->operand(1)) : nullptr;
      if (contains(program.inputs(), source)) return source;
    }
  }
  return nullptr;
}

class RandomInputs {
 public:
  explicit RandomInputs(const Program& program) : program_(program) {
    // Caches start empty if they may, and sequences are as long as they may be.
    for (int64_t length = kLength; length > 0; length /= 2) {
      for (const int64_t other : {int64_t{0}, int64_t{1}, length}) {
        if (trySizes(length, other)) return;
      }
    }
    fail("no simple sizes meet the model's rules");
  }

  Ints shapeOf(const Value& input) const {
    return mapTo(input.type.shape, [&](DimExpr size) { return valueOf(size); });
  }

  // Indices are random, and all else is 1, which suits masks of either kind.
  Sample sample() {
    const auto literalOf = [&](const Value* input) {
      const Ints shape = shapeOf(*input);
      Ints values(elementCount(shape), 1);
      if (const std::optional<int64_t> bound = boundOf(*input)) {
        for (int64_t& value : values) value = pseudorandomBelow(*bound, drawn_++);
      }
      return Literal::ofInts(input->type.dtype, shape, values);
    };
    return {"random tokens", mapTo(program_.inputs(), literalOf)};
  }

 private:
  bool trySizes(int64_t length, int64_t other) {
    sizes_.clear();
    for (const bool ofIntegers : {true, false}) {
      for (size_t i = 0; i < program_.inputs().size(); ++i) {
        if (isFloat(program_.inputs()[i]->type.dtype) == ofIntegers) continue;
        const Dims& shape = program_.declaredInputShapes[i];
        for (size_t axis = 0; axis < shape.size(); ++axis) {
          if (shape[axis].constant()) continue;
          const bool isSequence = ofIntegers && axis + 1 == shape.size();
          const int64_t wanted = isSequence ? length : ofIntegers || axis == 0 ? 1 : other;
          const Range range = shape[axis].range();
          sizes_.emplace(shape[axis].name(), std::clamp(wanted, range.min, range.max));
        }
      }
    }
    // A size that the rules derive from others, as a mask's from its cache's, follows them.
    for (size_t i = 0; i < program_.inputs().size(); ++i) {
      const Dims& declared = program_.declaredInputShapes[i];
      const Ints shape = shapeOf(*program_.inputs()[i]);
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] < 0) return false;
        if (!declared[axis].constant()) sizes_[declared[axis].name()] = shape[axis];
      }
    }
    return std::ranges::all_of(program_.shapes.rules(), [&](const Rule& rule) {
      // Those on sizes that only the run knows are left to it.
      bool isKnown = true;
      const bool holds = evaluate(rule.condition, [&](DimExpr symbol) {
        isKnown &= sizes_.contains(symbol.name());
        return valueOfSymbol(symbol);
      });
      return holds || !isKnown;
    });
  }

  int64_t valueOfSymbol(DimExpr symbol) const {
    const auto found = sizes_.find(symbol.name());
    return found != sizes_.end() ? found->second : std::max<int64_t>(symbol.range().min, 1);
  }
  int64_t valueOf(DimExpr size) const {
    return evaluate(size, [&](DimExpr symbol) { return valueOfSymbol(symbol); });
  }

  // The size of the shortest axis that the input indexes.
  std::optional<int64_t> boundOf(const Value& input) const {
    std::optional<int64_t> bound;
    walk(program_.body(), [&](const Operation& op) {
      for (size_t i = 1; op.is(prim::kGather) && i < op.operands().size(); ++i) {
        if (sourceOfIndices(op.operand(i)) != &input) continue;
        const DimExpr size = op.operand(0)->type.shape[prim::indexedAxes(op)[i - 1]];
        bound = std::clamp<int64_t>(valueOf(size), 1, bound.value_or(kMaxDimension));
      }
    });
    return bound;
  }

  const Program& program_;
  std::map<std::string, int64_t> sizes_;
  uint64_t drawn_ = 0;
};

// ---- The program

// Nothing says that a loop would end on made-up inputs.
void stopLoopsAfterOneIteration(Program& program) {
  walk(program.body(), [&](Operation& op) {
    if (!op.is(kWhileOp) || tripCountOf(op)) return;
    Operation& yield = blocksOf(op).front()->back();
    Builder builder(program, yield);
    yield.setOperand(0, prim::scalar(builder, DType::Bool, 0).value());
  });
}

// It prints the sum of the squares in each input channel of each matmul. Its weights have 8 bits,
// which takes less time and memory than floats do.
Program printingSquares(const Program& original, std::span<const Matrix> matrices,
                        Progress& progress) {
  ValueMap copies;
  Program program = copyOf(original, copies);
  progress.stage("preparing a trial run", matrices.size());
  for (size_t i = 0; i < matrices.size(); ++i) {
    const Matrix matrix = matrices[i].in(copies);
    for (Operation* reader : matrix.readers) {
      if (!reader->is(prim::kMatmul)) continue;
      Builder builder(program, *reader);
      const Tensor x = prim::cast(builder(reader->operand(0)), DType::Float32);
      const Tensor squares = prim::reduce(prim::apply(ScalarOp::Mul, {x, x}), ScalarOp::Add,
                                          sequence(0, x.rank() - 1));
      probe(squares, i);
    }
    matrix.replaceBy(program, roundGroups(matrix.rows(), 8));
    progress.advance();
  }
  stopLoopsAfterOneIteration(program);
  return program;
}

// Empty if the sums say nothing.
std::vector<float> importanceOf(const std::vector<double>& squares) {
  // For a channel that other text wakes.
  constexpr double kLeast = 0.05;
  const double sum = std::accumulate(squares.begin(), squares.end(), 0.0);
  if (!std::isfinite(sum) || sum == 0) return {};
  return mapTo(squares, [&](double each) -> float { return kLeast + each / sum * squares.size(); });
}

Trial run(const Program& program, const Value& tokens, std::span<const Matrix> matrices,
          const Machine& machine, Progress& progress) {
  walk(program.body(), [&](const Operation& op) {
    if (needsPeers(op)) fail("{} needs other ranks or stages", op.location.str());
  });
  RandomInputs inputs(program);
  const int64_t tokensInRun = std::max<int64_t>(elementCount(inputs.shapeOf(tokens)), 1);
  const int64_t runs = std::min(piecesOf(kTokens, tokensInRun), kMostRuns);

  std::vector<std::vector<double>> squares(matrices.size());
  const auto observe = [&](size_t matrix, const pirc_tensor& tensor) {
    std::vector<double>& sums = squares.at(matrix);
    sums.resize(tensor.shape[tensor.rank - 1]);
    for (size_t k = 0; k < sums.size(); ++k) sums[k] += static_cast<const float*>(tensor.data)[k];
  };
  Program printing = printingSquares(program, matrices, progress);
  progress.stage("running on random tokens", runs);
  Executable executable(std::move(printing), machine, observe);
  for (int64_t i = 0; i < runs; ++i) {
    executable.run(inputs.sample());
    progress.advance();
  }
  return {mapTo(squares, importanceOf), runs * tokensInRun};
}

}  // namespace

Trial runOnRandomTokens(const Program& program, std::span<const Matrix> matrices,
                        const Machine& machine, Progress& progress) {
  Trial none = {std::vector<std::vector<float>>(matrices.size())};
  const Value* tokens = tokensOf(program, matrices);
  if (tokens == nullptr || std::ranges::none_of(matrices, &Matrix::isMultiplied)) return none;
  try {
    return run(program, *tokens, matrices, machine, progress);
  } catch (const InputError& error) {
    none.failure = error.what();
    return none;
  }
}

}  // namespace pirc::quantizer
