// Streams a language model's answer to a prompt. The keys and values of the tokens so far are the
// state of the pirc::Context, so each run is given only the new tokens.
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <iterator>
#include <pirc/runtime.hpp>

#include "decoder.h"
#include "options.h"
#include "tokenizer.h"

namespace {

using Clock = std::chrono::steady_clock;

// The logits of the token that follows. They last until the next run.
pirc::Span<const float> feed(pirc::Context& context, const Tokens& tokens) {
  // This many keep the matmuls efficient, and bound the workspace for a long prompt.
  constexpr size_t kMostAtOnce = 512;
  pirc::Span<const float> logits;
  for (size_t done = 0; done < tokens.size(); done += kMostAtOnce) {
    const pirc::Span<const Token> part(&tokens[done], std::min(kMostAtOnce, tokens.size() - done));
    const auto count = int64_t(part.size());
    const int64_t last[] = {count - 1};
    const auto outputs = context.run({pirc::Tensor(part, {1, count}), pirc::Tensor(last, {1})});
    logits = outputs[0].values<float>();
  }
  return logits;
}

// Prints a line of tokens as they come: their text, or their ids.
class Printer {
 public:
  Printer(const Tokenizer& tokenizer, bool showsIds, bool dropsFirstSpace)
      : tokenizer_(tokenizer), showsIds_(showsIds), dropsFirstSpace_(dropsFirstSpace) {}

  void print(Token token) {
    std::string bytes = showsIds_ ? " " + std::to_string(token) : tokenizer_.bytesOf(token);
    if (isFirst_ && (showsIds_ || dropsFirstSpace_) && bytes[0] == ' ') bytes.erase(0, 1);
    isFirst_ = false;
    write(stream_.push(bytes));
  }

  void endLine() {
    write(stream_.finish() + "\n");
    isFirst_ = true;
  }

 private:
  static void write(const std::string& text) {
    if (!(std::cout << text << std::flush)) throw std::runtime_error("cannot write the answer");
  }

  const Tokenizer& tokenizer_;
  Utf8Stream stream_;
  bool showsIds_, dropsFirstSpace_, isFirst_ = true;
};

void reportSpeed(const char* what, size_t tokens, Clock::duration time) {
  const double rate = double(tokens) / std::chrono::duration<double>(time).count();
  std::cerr << what << ": " << tokens << " tokens, " << std::fixed << std::setprecision(1) << rate
            << " a second\n";
}

void generate(const Options& options) {
  const Settings settings = embeddedSettings();
  const Tokenizer tokenizer(settings.tokenizer);
  const bool isChat = settings.chat && !options.isRaw;
  const std::string text =
      options.prompt ? *options.prompt : std::string(std::istreambuf_iterator<char>(std::cin), {});
  const Tokens prompt = isChat ? tokenizer.encode(*settings.chat, text) : tokenizer.encode(text);
  if (prompt.empty()) throw std::runtime_error("the prompt is empty");
  if (prompt.size() >= settings.context) {
    throw std::runtime_error("the prompt has " + std::to_string(prompt.size()) +
                             " tokens, which leaves no room in the model's context of " +
                             std::to_string(settings.context));
  }

  Printer printer(tokenizer, options.showsIds, isChat && tokenizer.addsSpace());
  if (options.showsIds) {
    for (const Token token : prompt) printer.print(token);
    printer.endLine();
  }
  if (options.maxTokens == 0) return;

  pirc::Options runtime;
  runtime.threads = options.threads;
  pirc::Context context(decoder_model(), runtime);
  Sampler sampler(options.sampling);
  const size_t room = settings.context - prompt.size();
  const Tokens& stops = settings.stopTokens;

  const Clock::time_point start = Clock::now();
  Token token = sampler.choose(feed(context, prompt));
  const Clock::time_point afterPrompt = Clock::now();
  size_t steps = 0;
  for (; std::find(stops.begin(), stops.end(), token) == stops.end(); ++steps) {
    printer.print(token);
    if (steps + 1 == std::min(options.maxTokens, room)) break;
    token = sampler.choose(feed(context, {token}));
  }
  const Clock::time_point end = Clock::now();
  printer.endLine();

  if (steps + 1 == room && room < options.maxTokens) std::cerr << "generate: the context is full\n";
  if (options.showsSpeed) {
    reportSpeed("prompt", prompt.size(), afterPrompt - start);
    reportSpeed("answer", steps, end - afterPrompt);
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    generate(parseOptions(argc, argv));
  } catch (const std::exception& error) {
    std::cerr << "generate: " << error.what() << "\n";
    return EXIT_FAILURE;
  }
}
