#include "tokenizer.h"

#include <unicode/normalizer2.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace {

// As in vocabulary.py.
constexpr UChar32 kFirstByte = 0x100, kSpace = 0x2581;
constexpr std::string_view kReplacement = "\uFFFD";

void check(UErrorCode status) {
  if (U_FAILURE(status)) throw std::runtime_error(std::string("ICU: ") + u_errorName(status));
}

void check(const sentencepiece::util::Status& status) {
  if (!status.ok()) throw std::runtime_error("SentencePiece: " + status.ToString());
}

std::string toUtf8(const icu::UnicodeString& text) {
  std::string bytes;
  return text.toUTF8String(bytes);
}

// Moves past it. Bytes that are no character give a negative number.
UChar32 nextCharacter(std::string_view text, size_t& offset) {
  UChar32 character = 0;
  U8_NEXT(text.data(), offset, text.size(), character);  // NOLINT(bugprone-*): ICU's own macro
  return character;
}

void requireUtf8(std::string_view text) {
  for (size_t offset = 0; offset < text.size();) {
    const size_t start = offset;
    if (nextCharacter(text, offset) < 0) {
      throw std::runtime_error("the prompt is not UTF-8, at byte " + std::to_string(start));
    }
  }
}

}  // namespace

Tokenizer::Tokenizer(TokenizerSettings settings) : settings_(std::move(settings)) {
  check(pieces_.LoadFromSerializedProto(settings_.sentencePieceModel));
  for (const std::string& pattern : settings_.splits) {
    UErrorCode status = U_ZERO_ERROR;
    splits_.emplace_back(
        icu::RegexPattern::compile(icu::UnicodeString::fromUTF8(pattern), 0, status));
    check(status);
  }
  // Of those that start at one place, the longest counts.
  std::stable_sort(settings_.addedTokens.begin(), settings_.addedTokens.end(),
                   [](const auto& a, const auto& b) { return a.text.size() > b.text.size(); });
}

Tokens Tokenizer::encode(const std::string& text) const {
  requireUtf8(text);
  Tokens tokens = settings_.firstTokens;
  append(text, 0, 0, tokens);
  return tokens;
}

Tokens Tokenizer::encode(const ChatTemplate& chat, const std::string& message) const {
  requireUtf8(message);
  Tokens tokens;
  const size_t begin = chat.before.size();
  append(chat.before + message + chat.after, begin, begin + message.size(), tokens);
  return tokens;
}

void Tokenizer::append(std::string_view text, size_t plainBegin, size_t plainEnd,
                       Tokens& tokens) const {
  size_t done = 0;
  for (size_t offset = 0; offset < text.size();) {
    const auto startsHere = [&](const AddedToken& token) {
      const bool isPlain = offset < plainEnd && offset + token.text.size() > plainBegin;
      return !(token.isSpecial && isPlain) && text.substr(offset, token.text.size()) == token.text;
    };
    const auto& added = settings_.addedTokens;
    const auto found = std::find_if(added.begin(), added.end(), startsHere);
    if (found == added.end()) {
      ++offset;
      continue;
    }
    appendOrdinary(text.substr(done, offset - done), done == 0, tokens);
    tokens.push_back(found->id);
    done = offset += found->text.size();
  }
  appendOrdinary(text.substr(done), done == 0, tokens);
}

void Tokenizer::appendOrdinary(std::string_view text, bool isFirst, Tokens& tokens) const {
  using AddsSpace = TokenizerSettings::AddsSpace;
  if (text.empty()) return;
  auto normal = icu::UnicodeString::fromUTF8(text);
  if (settings_.isNfc) {
    UErrorCode status = U_ZERO_ERROR;
    const icu::Normalizer2* nfc = icu::Normalizer2::getNFCInstance(status);
    check(status);
    normal = nfc->normalize(normal, status);
    check(status);
  }
  const bool hasSpace = normal[0] == u' ' || normal[0] == kSpace;
  if (settings_.addsSpace == AddsSpace::Always ||
      (settings_.addsSpace == AddsSpace::First && isFirst && !hasSpace)) {
    normal.insert(0, kSpace);
  }
  appendWords(normal, 0, tokens);
}

// Each match is a word, and so is what lies between two.
void Tokenizer::appendWords(const icu::UnicodeString& text, size_t split, Tokens& tokens) const {
  if (text.isEmpty()) return;
  if (split == splits_.size()) return appendWord(toUtf8(text), tokens);
  UErrorCode status = U_ZERO_ERROR;
  const std::unique_ptr<icu::RegexMatcher> matcher(splits_[split]->matcher(text, status));
  check(status);
  int32_t done = 0;
  while (matcher->find(status)) {
    for (const int32_t cut : {matcher->start(status), matcher->end(status)}) {
      appendWords(text.tempSubStringBetween(done, cut), split + 1, tokens);
      done = cut;
    }
  }
  check(status);
  appendWords(text.tempSubString(done), split + 1, tokens);
}

void Tokenizer::appendWord(const std::string& word, Tokens& tokens) const {
  std::string spelled = settings_.isByteLevel ? "" : word;
  if (settings_.isByteLevel) {
    for (const unsigned char byte : word) {
      // The checkpoint's own tokenizer also drops a byte that training never saw.
      const std::string piece = toUtf8(icu::UnicodeString(kFirstByte + byte));
      if (!pieces_.IsUnknown(pieces_.PieceToId(piece))) spelled += piece;
    }
  }
  std::vector<int> ids{pieces_.PieceToId(spelled)};
  if (!settings_.keepsWholeWords || pieces_.IsUnknown(ids[0])) check(pieces_.Encode(spelled, &ids));
  tokens.insert(tokens.end(), ids.begin(), ids.end());
}

std::string Tokenizer::bytesOf(Token token) const {
  for (const AddedToken& added : settings_.addedTokens) {
    if (added.id == token) return added.isSpecial ? "" : added.text;
  }
  // A network may have more rows than its tokenizer has pieces.
  if (token >= pieces_.GetPieceSize() || pieces_.IsUnknown(int(token))) return "";
  const std::string& piece = pieces_.IdToPiece(int(token));
  if (pieces_.IsByte(int(token))) return {char(std::stoi(piece.substr(1), nullptr, 16))};  // <0x0A>
  if (!settings_.isByteLevel) {
    return toUtf8(icu::UnicodeString::fromUTF8(piece).findAndReplace(kSpace, u' '));
  }
  std::string bytes;
  for (size_t offset = 0; offset < piece.size();) {
    bytes += char(nextCharacter(piece, offset) - kFirstByte);
  }
  return bytes;
}

std::string Utf8Stream::push(std::string_view bytes) {
  pending_ += bytes;
  std::string text;
  size_t done = 0;
  for (size_t end = 0; end < pending_.size(); done = end) {
    const bool isCharacter = nextCharacter(pending_, end) >= 0;
    if (!isCharacter && end == pending_.size()) break;
    text += isCharacter ? std::string_view(pending_).substr(done, end - done) : kReplacement;
  }
  pending_.erase(0, done);
  return text;
}

std::string Utf8Stream::finish() {
  return std::string(std::exchange(pending_, {}).empty() ? "" : kReplacement);
}
