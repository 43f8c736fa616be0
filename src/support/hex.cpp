// The loops have neither tables nor branches, so that they are vectorised.
#include "support/hex.h"

#include <cstdint>

namespace pirc {
namespace {

char hexDigit(uint8_t value) { return static_cast<char>(value + (value < 10 ? '0' : 'a' - 10)); }

// Above 15 for any other character.
uint8_t valueOfHexDigit(uint8_t character) {
  const uint8_t digit = character - '0', letter = (character | 0x20) - 'a';
  return digit < 10 ? digit : letter < 6 ? letter + 10 : 0xff;
}

}  // namespace

void appendHex(std::string& text, std::string_view bytes) {
  const size_t start = text.size();
  text.resize(start + 2 * bytes.size());
  char* const digits = text.data() + start;
  for (size_t i = 0; i < bytes.size(); ++i) {
    const auto byte = static_cast<uint8_t>(bytes[i]);
    digits[2 * i] = hexDigit(byte >> 4);
    digits[2 * i + 1] = hexDigit(byte & 15);
  }
}

std::optional<std::string> bytesOfHex(std::string_view digits) {
  if (digits.size() % 2 != 0) return std::nullopt;
  const size_t count = digits.size() / 2;
  std::string bytes(count, '\0');
  char* const first = bytes.data();
  uint8_t allBits = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint8_t high = valueOfHexDigit(digits[2 * i]), low = valueOfHexDigit(digits[2 * i + 1]);
    allBits |= high | low;
    first[i] = static_cast<char>(high << 4 | low);
  }
  if (allBits > 15) return std::nullopt;
  return bytes;
}

}  // namespace pirc
