// The limits that several files share. docs/limits.md lists them, and all the others.
#pragma once

#include <cstdint>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace pirc {

inline constexpr uint64_t kMaxProgramBytes = 250'000'000;
// The text form may hold the weights.
inline constexpr uint64_t kMaxProgramTextBytes = 200'000'000'000;

// Of one tensor that an op takes apart.
inline void checkPartCount(int64_t count) {
  constexpr int64_t kMaxParts = 1 << 16;
  if (count > kMaxParts) fail("{} parts are past the limit of {}", count, kMaxParts);
}

inline void checkOpCount(int64_t count) {
  constexpr int64_t kMaxOps = 200'000;
  if (count > kMaxOps) fail("the program is past the limit of {} ops", kMaxOps);
}

inline std::string readFileWithin(const Path& file, uint64_t limit) {
  std::string bytes = readFile(file, limit + 1);
  if (bytes.size() <= limit) return bytes;
  fail("{}: the file is past the limit of {}", file.string(), byteSizeText(limit));
}

}  // namespace pirc
