// What export.py learned from the checkpoint, beside its network.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

using Token = int64_t;
using Tokens = std::vector<Token>;

// A token that is found in the text before any other step.
struct AddedToken {
  Token id = 0;
  std::string text;
  bool isSpecial = false;
};

struct TokenizerSettings {
  // Which of the texts between added tokens get a space before them.
  enum class AddsSpace { Never, First, Always };

  std::string_view sentencePieceModel;
  std::vector<AddedToken> addedTokens;
  Tokens firstTokens;               // before a text that has no template
  std::vector<std::string> splits;  // regular expressions, each of which cuts the words further
  AddsSpace addsSpace = AddsSpace::Never;
  bool isByteLevel = false;
  bool isNfc = false;
  bool keepsWholeWords = false;  // a word that is a piece is not built by merges
};

struct ChatTemplate {
  std::string before, after;  // the user's message
};

struct Settings {
  size_t context = 0;  // in tokens
  Tokens stopTokens;
  std::optional<ChatTemplate> chat;
  TokenizerSettings tokenizer;
};

// From the files that the build put into the program.
Settings embeddedSettings();
