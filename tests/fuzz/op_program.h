// Changing the bytes of a saved model seldom gives a well-formed call of another op. This does.
#pragma once

#include <string>
#include <string_view>

namespace pirc::testing {

// IR text that calls one of Paddle's ops as its signature allows. Each byte makes one choice: of
// the op, a rank, a size or an attribute. Most choices are ordinary, so that one odd value gets
// far.
std::string programOfOneOp(std::string_view bytes);

}  // namespace pirc::testing
