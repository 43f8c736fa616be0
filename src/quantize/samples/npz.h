// NumPy's .npz format: a zip archive of .npy files, stored or deflated.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "support/literal.h"

namespace pirc {

// Of an archive, and of all that it unpacks to.
inline constexpr uint64_t kMaxNpzBytes = 2'000'000'000;

// The arrays by name, without `.npy`.
std::map<std::string, Literal> parseNpz(std::string_view bytes, uint64_t limit = kMaxNpzBytes);

}  // namespace pirc
