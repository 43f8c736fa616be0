#include "ir/lexer.h"

#include <cctype>
#include <charconv>

#include "support/error.h"
#include "support/text.h"

namespace pirc {
namespace {

bool isWordCharacter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || contains(std::string_view("_.#+-"), c);
}

bool isNumber(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

// Paddle numbers the arguments of blocks from -1 down.
bool isValueId(std::string_view text) {
  return isNumber(text.substr(text.starts_with('-') ? 1 : 0));
}

bool isNumberAfter(char prefix, std::string_view text) {
  return text.starts_with(prefix) && isNumber(text.substr(1));
}

}  // namespace

bool isWord(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, isWordCharacter);
}

std::string spellValueName(std::string_view name) {
  if (name.starts_with('%') && isValueId(name.substr(1))) return std::string(name);
  const bool plain = isWord(name) && !isValueId(name) && !isNumberAfter('_', name);
  return fmt::format("%{}", plain ? std::string(name) : inQuotes(name));
}

Lexer::Lexer(std::string_view text) : rest_(withoutByteOrderMark(text)) {}

char Lexer::peek() {
  while (!rest_.empty()) {
    if (rest_.starts_with("//")) {
      rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size()));
    } else if (std::isspace(static_cast<unsigned char>(rest_[0])) != 0) {
      line_ += rest_[0] == '\n' ? 1 : 0;
      rest_.remove_prefix(1);
    } else {
      return rest_[0];
    }
  }
  return 0;
}

bool Lexer::accept(char punctuation) {
  if (peek() != punctuation) return false;
  rest_.remove_prefix(1);
  return true;
}

void Lexer::expect(char punctuation) {
  if (!accept(punctuation)) failExpecting(fmt::format("'{}'", punctuation));
}

std::string_view Lexer::peekWord() {
  peek();
  return rest_.substr(0, std::ranges::find_if_not(rest_, isWordCharacter) - rest_.begin());
}

bool Lexer::acceptWord(std::string_view word) {
  if (peekWord() != word) return false;
  rest_.remove_prefix(word.size());
  return true;
}

void Lexer::expectWord(std::string_view word) {
  if (!acceptWord(word)) failExpecting(fmt::format("'{}'", word));
}

void Lexer::expectEnd() {
  peek();
  if (!rest_.empty()) failExpecting("the end of the text");
}

std::string_view Lexer::word() {
  const std::string_view found = peekWord();
  if (found.empty()) failExpecting("a name or a number");
  rest_.remove_prefix(found.size());
  return found;
}

std::string Lexer::string() {
  expect('"');
  std::string text;
  while (true) {
    const size_t special = rest_.find_first_of("\"\\\n");
    if (special == std::string_view::npos || rest_[special] == '\n') fail("a string does not end");
    text += rest_.substr(0, special);
    const bool closed = rest_[special] == '"';
    rest_.remove_prefix(special + 1);
    if (closed) return text;
    unsigned char code = 0;
    if (rest_.starts_with('"') || rest_.starts_with('\\')) {
      text += rest_[0];
      rest_.remove_prefix(1);
    } else if (rest_.starts_with('x') && rest_.size() > 3 &&
               std::from_chars(&rest_[1], &rest_[3], code, 16).ptr == &rest_[3]) {
      text += static_cast<char>(code);
      rest_.remove_prefix(3);
    } else {
      fail(R"(a string has an escape other than \", \\ and \xNN)");
    }
  }
}

std::string_view Lexer::plainString() {
  expect('"');
  const std::string_view text = rest_.substr(0, rest_.find('"'));
  if (text.size() == rest_.size() || text.find('\n') != std::string_view::npos) {
    fail("a string does not end");
  }
  rest_.remove_prefix(text.size() + 1);
  return text;
}

std::string Lexer::wordOrString() { return peek() == '"' ? string() : std::string(word()); }

Lexer::ValueName Lexer::valueName() {
  expect('%');
  const bool quoted = peek() == '"';
  std::string name = wordOrString();
  if (!quoted && isNumberAfter('_', name)) return {"%" + name, ""};
  if (!quoted && isValueId(name)) name.insert(0, 1, '%');
  return {spellValueName(name), name};
}

std::string_view Lexer::expression(std::string_view stops) {
  peek();
  int depth = 0;
  size_t length = 0;
  for (; length < rest_.size() && rest_[length] != '\n'; ++length) {
    if (depth == 0 && contains(stops, rest_[length])) break;
    if (rest_[length] == '(') ++depth;
    if (rest_[length] == ')') --depth;
  }
  const std::string_view text = rest_.substr(0, length);
  rest_.remove_prefix(length);
  return trim(text);
}

int Lexer::line() {
  peek();
  return line_;
}

void Lexer::failExpecting(std::string_view what) {
  peek();
  if (rest_.empty()) fail("expected {}, but the text ends", what);
  constexpr size_t kShown = 30;
  fail("expected {}, but found {}", what,
       inQuotes(trim(rest_.substr(0, std::min(rest_.find('\n'), kShown)))));
}

}  // namespace pirc
