// The families of Paddle's ops. Each is defined in the file of its name.
#include "ops/paddle/declaration.h"

namespace pirc::paddle {

void declareActivations(Declarer& ops);
void declareArithmetic(Declarer& ops);
void declareAttention(Declarer& ops);
void declareBoxes(Declarer& ops);
void declareCommunication(Declarer& ops);
void declareConvolutions(Declarer& ops);
void declareCreation(Declarer& ops);
void declareCumulative(Declarer& ops);
void declareDiagonals(Declarer& ops);
void declareEinsum(Declarer& ops);
void declareFlow(Declarer& ops);
void declareGathering(Declarer& ops);
void declareInterpolation(Declarer& ops);
void declareInversion(Declarer& ops);
void declareLogic(Declarer& ops);
void declareLosses(Declarer& ops);
void declareManipulation(Declarer& ops);
void declareMath(Declarer& ops);
void declareMatmul(Declarer& ops);
void declareNormalization(Declarer& ops);
void declarePadding(Declarer& ops);
void declarePatches(Declarer& ops);
void declarePipelines(Declarer& ops);
void declarePooling(Declarer& ops);
void declarePrinting(Declarer& ops);
void declareQuantization(Declarer& ops);
void declareRagged(Declarer& ops);
void declareRandom(Declarer& ops);
void declareRearrangement(Declarer& ops);
void declareRecurrent(Declarer& ops);
void declareReductions(Declarer& ops);
void declareRegions(Declarer& ops);
void declareReshape(Declarer& ops);
void declareSampling(Declarer& ops);
void declareScattering(Declarer& ops);
void declareSelection(Declarer& ops);
void declareShuffles(Declarer& ops);
void declareSlicing(Declarer& ops);
void declareSorting(Declarer& ops);
void declareSpecialFunctions(Declarer& ops);
void declareSuppression(Declarer& ops);
void declareVectorNorms(Declarer& ops);
void declareViterbi(Declarer& ops);

void declareOps(OpRegistry& registry) {
  Declarer ops(registry, kDialect);
  declareActivations(ops);
  declareArithmetic(ops);
  declareAttention(ops);
  declareBoxes(ops);
  declareCommunication(ops);
  declareConvolutions(ops);
  declareCreation(ops);
  declareCumulative(ops);
  declareDiagonals(ops);
  declareEinsum(ops);
  declareFlow(ops);
  declareGathering(ops);
  declareInterpolation(ops);
  declareInversion(ops);
  declareLogic(ops);
  declareLosses(ops);
  declareManipulation(ops);
  declareMath(ops);
  declareMatmul(ops);
  declareNormalization(ops);
  declarePadding(ops);
  declarePatches(ops);
  declarePipelines(ops);
  declarePooling(ops);
  declarePrinting(ops);
  declareQuantization(ops);
  declareRandom(ops);
  declareRearrangement(ops);
  declareRecurrent(ops);
  declareReductions(ops);
  declareRegions(ops);
  declareReshape(ops);
  declareSampling(ops);
  declareScattering(ops);
  declareSelection(ops);
  declareShuffles(ops);
  declareSlicing(ops);
  declareSorting(ops);
  declareSpecialFunctions(ops);
  declareSuppression(ops);
  declareVectorNorms(ops);
  declareViterbi(ops);

  Declarer ragged(registry, "ragged");
  declareRagged(ragged);
}

}  // namespace pirc::paddle
