#include "options.h"

#include <getopt.h>

#include <charconv>
#include <cstdlib>
#include <iostream>
#include <limits>

namespace {

constexpr const char* kUsage = R"(usage: generate [OPTION...] [PROMPT]
Answers PROMPT, or else the standard input.

  --raw            continue the prompt as it is, without the chat template
  --max-tokens N   stop after N tokens (256)
  --temperature T  0 always takes the likeliest token (0.7)
  --top-k K        draw among the K likeliest tokens, or with 0 among all (40)
  --top-p P        and among the fewest that hold P of the probability (0.95)
  --seed N         the same seed gives the same text (a new one each time)
  --threads N      (one for each CPU)
  --ids            print the prompt's token ids on one line, and the answer's on the next
  --speed          report the tokens a second on the standard error
)";

[[noreturn]] void refuse(const std::string& reason) {
  std::cerr << "generate: " << reason << "\n";
  std::exit(2);
}

template <typename Number>
void parse(const option& flag, Number& value, const char* wanted = "a whole number from 0",
           Number most = std::numeric_limits<Number>::max()) {
  const std::string_view text = optarg;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool isInRange = value >= 0 && value <= most;
  if (error != std::errc() || end != text.data() + text.size() || !isInRange) {
    refuse(std::string("--") + flag.name + " needs " + wanted + ", not '" + optarg + "'");
  }
}

}  // namespace

Options parseOptions(int argc, char** argv) {
  const option flags[] = {
      {"raw", no_argument, nullptr, 'r'},
      {"max-tokens", required_argument, nullptr, 'n'},
      {"temperature", required_argument, nullptr, 't'},
      {"top-k", required_argument, nullptr, 'k'},
      {"top-p", required_argument, nullptr, 'p'},
      {"seed", required_argument, nullptr, 's'},
      {"threads", required_argument, nullptr, 'j'},
      {"ids", no_argument, nullptr, 'i'},
      {"speed", no_argument, nullptr, 'v'},
      {"help", no_argument, nullptr, 'h'},
      {},
  };
  Options options;
  Sampling& sampling = options.sampling;
  for (int code = 0, index = 0; (code = getopt_long(argc, argv, "", flags, &index)) != -1;) {
    const option& flag = flags[index];
    switch (code) {
      case 'r': options.isRaw = true; break;
      case 'n': parse(flag, options.maxTokens); break;
      case 't': parse(flag, sampling.temperature, "a number from 0"); break;
      case 'k': parse(flag, sampling.topK); break;
      case 'p': parse(flag, sampling.topP, "a number from 0 to 1", 1.0); break;
      case 's': parse(flag, sampling.seed); break;
      case 'j': parse(flag, options.threads); break;
      case 'i': options.showsIds = true; break;
      case 'v': options.showsSpeed = true; break;
      case 'h': std::cout << kUsage; std::exit(EXIT_SUCCESS);
      default: refuse("see generate --help");
    }
  }
  if (argc - optind > 1) refuse("the prompt must be one argument; put it in quotes");
  if (optind < argc) options.prompt = argv[optind];
  return options;
}
