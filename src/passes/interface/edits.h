// The edits that flags make to a model's inputs and outputs.
#pragma once

#include <string>
#include <vector>

#include "ir/program.h"

namespace pirc {

// Applies `shapes`, each like `x=[N,3,H,W]`, gives a symbol to each size that is still open, and
// records `assumptions` as rules.
void nameInputSizes(Program& program, const std::vector<std::string>& shapes,
                    const std::vector<std::string>& assumptions);

// Replaces the program's outputs.
void setOutputs(Program& program, const Values& outputs, const std::vector<std::string>& names);

// Makes the named values the outputs, and drops the ops that they do not need. With no names it
// changes nothing.
void selectOutputs(Program& program, const std::vector<std::string>& names);

void appendOutputs(Program& program, const Values& further);

// An output that the next run takes as an input.
struct StatePair {
  std::string output, input;
};

// Resolves `flags`, each like `h_out=h` or `present.*=past.*`, in the order of the inputs. An
// output is one of the program's own, or of `chosenOutputs`.
std::vector<StatePair> matchStatePairs(const Program& program,
                                       const std::vector<std::string>& flags,
                                       const std::vector<std::string>& chosenOutputs);

// Takes each pair out of the interface, and makes it a slot of state with the input's name. Assumes
// inferred shapes.
void keepAsState(Program& program, const std::vector<StatePair>& pairs);

// Replaces the output NAME by `NAME.index` and `NAME.value`: where along its last axis the greatest
// element is, and that element. Assumes inferred shapes.
void appendArgmax(Program& program, const std::string& name);

// The tensors that the program computes and reads outside control flow, in its order.
Values intermediateValues(const Program& program);

}  // namespace pirc
