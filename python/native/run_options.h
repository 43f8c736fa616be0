// What `pirc.RunOptions` says, with the text and lists that `pirc_options` only points to.
#pragma once

#include <pirc/runtime.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/files.h"

namespace pirc::python {

struct World {
  int32_t rank = 0;
  int32_t size = 0;
  uintptr_t communicator = 0;
  std::optional<std::string> address;
  std::map<int64_t, std::vector<int64_t>> rings;
};

struct RunOptions {
  int32_t threads = 0;
  uint64_t workspaceLimit = 0;
  int64_t deviceIndex = 0;
  std::optional<Path> weights;
  bool mapsWeights = false;
  int64_t timeoutMs = 0;
  std::optional<uint64_t> seed;
  std::optional<World> world;
  std::optional<std::string> nextEndpoints, previousEndpoints, stageKey;

  // As `pirc_context_create`. It loads no weights, and sets no seed.
  pirc_status createContext(const pirc_model* model, pirc_context** context) const;
};

}  // namespace pirc::python
