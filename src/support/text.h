// Small string and sequence helpers.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace pirc {

template <typename Items, typename Function>
auto mapTo(const Items& items, const Function& function) {
  std::vector<std::decay_t<decltype(function(*items.begin()))>> result;
  for (const auto& item : items) result.push_back(function(item));
  return result;
}

template <typename Items, typename Item>
bool contains(const Items& items, const Item& item) {
  return std::find(std::begin(items), std::end(items), item) != std::end(items);
}

// `begin`, `begin + 1`, ..., `end - 1`
inline std::vector<int64_t> sequence(int64_t begin, int64_t end) {
  std::vector<int64_t> values(std::max<int64_t>(end - begin, 0));
  std::iota(values.begin(), values.end(), begin);
  return values;
}

template <typename Items, typename Function>
std::string join(const Items& items, std::string_view separator, const Function& toText) {
  std::string text;
  std::string_view lead;
  for (const auto& item : items) {
    text.append(lead).append(toText(item));
    lead = separator;
  }
  return text;
}

std::string join(std::span<const std::string> items, std::string_view separator);
// `[1, 2, 3]`
std::string listText(std::span<const int64_t> values);

// None unless all of `text` is one number that fits.
template <typename Number>
std::optional<Number> toNumber(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

std::string_view withoutByteOrderMark(std::string_view text);
std::string_view trim(std::string_view text);
// Trimmed pieces between the commas that stand outside all brackets. None if `text` is blank.
std::vector<std::string> splitList(std::string_view text);
// In double quotes, with `"`, `\` and control characters escaped.
std::string inQuotes(std::string_view text);
// `1 op`, `2 ops`
std::string counted(size_t count, std::string_view noun);
// `12.3 MB`
std::string byteSizeText(uint64_t bytes);

}  // namespace pirc
