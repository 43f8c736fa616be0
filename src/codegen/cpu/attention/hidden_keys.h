// Whether a task was right to skip the keys that the causal mask hides. A fill such as -10,000 is
// not minus infinity, and a hidden key or value may be NaN.
#pragma once

#include "codegen/cpu/attention/online_softmax.h"

namespace pirc::cpu {

// Whether hidden keys can be expected to have no weight.
bool maySkipHiddenKeys(const prim::Attention& op);

class HiddenKeys {
 public:
  // Reads all that is hidden from the task's first row, which takes about as long as one more row.
  explicit HiddenKeys(const AttentionTask& task);

  // For some rows, whether their hidden keys are sure to change nothing. `querySizes` are the
  // summed magnitudes of their scaled queries.
  loop::Ref areNegligible(loop::Ref querySizes, loop::Ref references) const;

 private:
  const AttentionTask& task_;
  // Each is NaN if an element is.
  loop::Ref keySize_ = loop::kNone, valueSize_;
  loop::Refs maskBounds_;
};

}  // namespace pirc::cpu
