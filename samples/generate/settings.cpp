#include "settings.h"

#include <nlohmann/json.hpp>

#define EMBED(name, file)                                                                        \
  asm(".pushsection .rodata\n" #name "Begin: .incbin \"" file "\"\n" #name "End:\n.popsection"); \
  extern "C" const char name##Begin[], name##End[]

EMBED(kSettings, "generate.json");
EMBED(kPieces, "tokenizer.model");

namespace {

TokenizerSettings tokenizerSettings(const nlohmann::json& fields) {
  using AddsSpace = TokenizerSettings::AddsSpace;
  TokenizerSettings settings;
  settings.sentencePieceModel = {kPiecesBegin, size_t(kPiecesEnd - kPiecesBegin)};
  for (const nlohmann::json& token : fields.at("added_tokens")) {
    settings.addedTokens.push_back({token.at("id"), token.at("text"), token.at("is_special")});
  }
  fields.at("first_tokens").get_to(settings.firstTokens);
  fields.at("splits").get_to(settings.splits);
  if (fields.at("adds_space") == "first") settings.addsSpace = AddsSpace::First;
  if (fields.at("adds_space") == "always") settings.addsSpace = AddsSpace::Always;
  settings.isByteLevel = fields.at("is_byte_level");
  settings.isNfc = fields.at("is_nfc");
  settings.keepsWholeWords = fields.at("keeps_whole_words");
  return settings;
}

}  // namespace

Settings embeddedSettings() {
  const auto fields = nlohmann::json::parse(kSettingsBegin + 0, kSettingsEnd + 0);
  Settings settings;
  settings.context = fields.at("context");
  fields.at("stop_tokens").get_to(settings.stopTokens);
  if (const nlohmann::json& chat = fields.at("chat"); !chat.is_null()) {
    settings.chat = ChatTemplate{chat.at("before"), chat.at("after")};
  }
  settings.tokenizer = tokenizerSettings(fields.at("tokenizer"));
  return settings;
}
