// The three ways in which pirc fails. Each has an exit status of its own.
#pragma once

#include <fmt/core.h>

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace pirc {

// The user's model, weights or data are at fault, or use something that pirc lacks.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The program is sound, but asks for something that pirc cannot do.
class UnsupportedError : public InputError {
 public:
  using InputError::InputError;
};

// The request itself is malformed, such as a flag's value.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A fault in pirc.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

// `what` is a noun phrase, such as "dropout in training mode".
[[noreturn]] inline void unsupported(std::string_view what) {
  throw UnsupportedError(fmt::format("{} is not supported", what));
}

[[noreturn]] inline void bug(std::string_view what,
                             std::source_location at = std::source_location::current()) {
  const std::string_view path = at.file_name();
  throw InternalError(fmt::format("{} ({}:{})", what, path.substr(path.rfind('/') + 1), at.line()));
}

inline void invariant(bool holds, std::string_view what,
                      std::source_location at = std::source_location::current()) {
  if (!holds) bug(what, at);
}

// Runs `action`, and puts `where()` in front of any InputError that it throws.
template <typename Where, typename Action>
decltype(auto) withErrorContext(const Where& where, const Action& action) {
  try {
    return action();
  } catch (const UnsupportedError& error) {
    throw UnsupportedError(fmt::format("{}: {}", where(), error.what()));
  } catch (const InputError& error) {
    fail("{}: {}", where(), error.what());
  }
}

}  // namespace pirc
