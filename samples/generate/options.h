// The command line.
#pragma once

#include "sampler.h"

struct Options {
  std::optional<std::string> prompt;  // or else the standard input
  Sampling sampling;
  size_t maxTokens = 256;
  int threads = 0;
  bool isRaw = false;
  bool showsIds = false;
  bool showsSpeed = false;
};

// Exits after --help, or after a mistake.
Options parseOptions(int argc, char** argv);
