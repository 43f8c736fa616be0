// The families of Paddle's ops. Each is defined in the file of its name.
#include "ops/paddle/declaration.h"

namespace pirc::paddle {

void declareActivations(Declarer& ops);
void declareArithmetic(Declarer& ops);
void declareConvolutions(Declarer& ops);
void declareCreation(Declarer& ops);
void declareDataDependent(Declarer& ops);
void declareInterpolation(Declarer& ops);
void declareLogic(Declarer& ops);
void declareManipulation(Declarer& ops);
void declareMatmul(Declarer& ops);
void declareNormalization(Declarer& ops);
void declarePooling(Declarer& ops);
void declareReductions(Declarer& ops);
void declareReshape(Declarer& ops);

void declareOps(OpRegistry& registry) {
  Declarer ops(registry);
  declareActivations(ops);
  declareArithmetic(ops);
  declareConvolutions(ops);
  declareCreation(ops);
  declareDataDependent(ops);
  declareInterpolation(ops);
  declareLogic(ops);
  declareManipulation(ops);
  declareMatmul(ops);
  declareNormalization(ops);
  declarePooling(ops);
  declareReductions(ops);
  declareReshape(ops);
}

}  // namespace pirc::paddle
