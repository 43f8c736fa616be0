// Changing the bytes of a saved model seldom gives a well-formed call of another op. This does.
#pragma once

#include <random>
#include <string>
#include <string_view>

namespace pirc::testing {

// IR text that calls one of Paddle's ops as its signature allows. Each byte makes one choice: of
// the op, a rank, a size or an attribute. Most choices are ordinary, so that one odd value gets
// far.
std::string programOfOneOp(std::string_view bytes);

// So many of the first choices pick the op.
constexpr size_t kChoicesOfOp = 2;

// Enough choices for any op.
std::string randomChoices(std::mt19937& random);

}  // namespace pirc::testing
