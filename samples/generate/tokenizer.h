// Text to tokens and back. ICU cuts a text into words, and SentencePiece cuts those into pieces.
#pragma once

#include <sentencepiece_processor.h>
#include <unicode/regex.h>

#include <memory>

#include "settings.h"

class Tokenizer {
 public:
  explicit Tokenizer(TokenizerSettings settings);

  // Special tokens that `text` spells become those tokens.
  Tokens encode(const std::string& text) const;
  // Those that `message` spells stay text, so that it cannot end its own turn.
  Tokens encode(const ChatTemplate& chat, const std::string& message) const;

  // They may be only part of a character. A special token has none.
  std::string bytesOf(Token token) const;
  bool addsSpace() const { return settings_.addsSpace != TokenizerSettings::AddsSpace::Never; }

 private:
  // Special tokens are not looked for from `plainBegin` to `plainEnd`.
  void append(std::string_view text, size_t plainBegin, size_t plainEnd, Tokens& tokens) const;
  void appendOrdinary(std::string_view text, bool isFirst, Tokens& tokens) const;
  void appendWords(const icu::UnicodeString& text, size_t split, Tokens& tokens) const;
  void appendWord(const std::string& word, Tokens& tokens) const;

  TokenizerSettings settings_;
  sentencepiece::SentencePieceProcessor pieces_;
  std::vector<std::unique_ptr<icu::RegexPattern>> splits_;
};

// Turns bytes into whole characters, with U+FFFD for those that are no UTF-8.
class Utf8Stream {
 public:
  // Holds back a character that is not complete yet.
  std::string push(std::string_view bytes);
  std::string finish();

 private:
  std::string pending_;
};
