// Bytes as two hex digits each, at the speed that gigabytes of weights need.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pirc {

void appendHex(std::string& text, std::string_view bytes);
// Nothing unless `digits` are pairs of hex digits, in either case.
std::optional<std::string> bytesOfHex(std::string_view digits);

}  // namespace pirc
