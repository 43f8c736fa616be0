// All that the commands print goes through here, since a name from a model may hold anything.
#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string>

namespace pirc::cli {

// Spells out the control characters with which a text could steer a terminal.
inline std::string harmless(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\t') {
      result += fmt::format("\\x{:02x}", static_cast<int>(c));
    } else {
      result += c;
    }
  }
  return result;
}

template <typename... Args>
void show(fmt::format_string<Args...> format, Args&&... args) {
  fmt::print("{}", harmless(fmt::format(format, std::forward<Args>(args)...)));
}

// On standard error, as one message. It does not fail.
template <typename... Args>
void tell(fmt::format_string<Args...> format, Args&&... args) {
  const std::string message = harmless(fmt::format(format, std::forward<Args>(args)...));
  std::fprintf(stderr, "pirc: %s\n", message.c_str());
}

}  // namespace pirc::cli
