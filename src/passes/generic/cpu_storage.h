// Which activations a CPU is faster for storing in bfloat16. Whether they may be is another matter.
#pragma once

#include "ir/program.h"
#include "target/target.h"

namespace pirc {

class CpuStorage {
 public:
  CpuStorage(const Program& program, const Target& target);

  // Whether the kernel that writes the value, or one that reads it, is fast only on float32.
  static bool needsFloat32(const Value* value);
  // Whether less traffic beyond the second-level cache repays the conversions.
  bool outgrowsCache(const Value* value) const;
  // Whether every CPU would round it in each kernel that reads it. Then its writer may as well, at
  // any size: that loses nothing, and the readers need not copy it.
  bool isRoundedByReaders(const Value* value) const;

 private:
  SymbolValues typical_;
  bool hasInstructions_;
  int64_t cacheBytes_;
};

}  // namespace pirc
