#include "quantize/weights_only.h"

#include <cmath>

#include "ops/blocks.h"
#include "ops/paddle/registry.h"
#include "passes/generic/passes.h"
#include "quantize/float_program.h"
#include "quantize/matrices.h"
#include "quantize/trial_run.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace quantizer;

// Leaves each matrix a constant, which a tied embedding's readers still share.
void exposeMatrices(Program& program) {
  decompose(program);
  completeControlFlow(program);
  eliminateCommonSubexpressions(program);
  rewriteEverywhere(program, {[fold = constantFolder(program)](Operation& op) {
                      return transposesForReaders(op) ? nullptr : fold(op);
                    }});
  simplify(program);
  eliminateCommonSubexpressions(program);
  eliminateDeadCode(program);
}

// The heads keep 8 bits, unless that would cost much of what 4 bits save.
std::vector<int> bitsOfEach(std::span<const Matrix> matrices, int bits) {
  int64_t inAll = 0, inHeads = 0;
  const std::vector<int> withWideHeads = mapTo(matrices, [&](const Matrix& matrix) {
    const bool isHead = matrix.isHead();
    inAll += matrix.rows().stored.count();
    inHeads += isHead ? matrix.rows().stored.count() : 0;
    return isHead ? 8 : bits;
  });
  return 3 * inHeads <= inAll ? withWideHeads : std::vector(matrices.size(), bits);
}

}  // namespace

WeightsReport quantizeWeights(const QuantizeOptions& options, int bits, Progress& progress) {
  checkFiles(options);
  const Machine machine = thisMachine(options);
  OpRegistry registry;
  registerOps(registry);
  Program program = readFloatProgram(options, registry, progress);
  exposeMatrices(program);
  const MatrixSurvey survey = findMatrices(program);
  const std::vector<int> bitsOf = bitsOfEach(survey.matrices, bits);
  const Trial trial = runOnRandomTokens(program, survey.matrices, machine, progress);

  WeightsReport report = {.output = options.output,
                          .floatWeightBytes = constantBytes(program),
                          .floatLayers = survey.floatLayers,
                          .trialTokens = trial.tokens,
                          .trialFailure = trial.failure};
  progress.stage("rounding the weights", survey.matrices.size());
  for (size_t i = 0; i < survey.matrices.size(); ++i) {
    const Matrix& matrix = survey.matrices[i];
    const RoundedGroups groups = roundGroups(matrix.rows(), bitsOf[i], trial.importance[i]);
    const double error =
        groups.squaredWeights > 0 ? std::sqrt(groups.squaredError / groups.squaredWeights) : 0;
    report.matrices.push_back({matrix.readers[0]->location, matrix.rows().count(),
                               matrix.rows().depth(), bitsOf[i], error});
    matrix.replaceBy(program, groups);
    progress.advance();
  }
  eliminateDeadCode(program);

  progress.stage("writing");
  report.weightBytes = constantBytes(program);
  report.fileBytes = writeProgram(program, options.output);
  return report;
}

}  // namespace pirc
