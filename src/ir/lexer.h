// The tokens of the text form.
#pragma once

#include <string>
#include <string_view>

namespace pirc {

// Whether `text` can stand without quotes.
bool isWord(std::string_view text);

// A value is `%word` or `%"any text"`. `%_7` has no name, and `%7` is named `%7`, as values of
// Paddle's JSON format are; a name that would read as one of those two is quoted.
std::string spellValueName(std::string_view name);

// Every method skips blanks and `//` comments first, and throws an InputError on a mismatch.
class Lexer {
 public:
  explicit Lexer(std::string_view text);

  // The next character, or 0 at the end.
  char peek();
  bool accept(char punctuation);
  void expect(char punctuation);
  bool acceptWord(std::string_view word);
  void expectWord(std::string_view word);
  void expectEnd();

  // A name or a number.
  std::string_view word();
  std::string string();
  // A string without escapes, which is not copied.
  std::string_view plainString();
  std::string wordOrString();
  struct ValueName {
    std::string spelling;  // the same for every mention of one value
    std::string name;
  };
  ValueName valueName();
  // The text up to the first of `stops` that stands outside parentheses.
  std::string_view expression(std::string_view stops);

  // The line of the next token.
  int line();
  [[noreturn]] void failExpecting(std::string_view what);

 private:
  std::string_view peekWord();

  std::string_view rest_;
  int line_ = 1;
};

}  // namespace pirc
