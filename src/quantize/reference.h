#pragma once

#include <map>

#include "quantize/executable.h"

namespace pirc::quantizer {

// The float32 program. It keeps the outputs of the first samples, which each round needs again.
class Reference {
 public:
  Reference(Program program, const Machine& machine) : executable_(std::move(program), machine) {}

  std::vector<Literal> run(const Sample& sample) {
    constexpr uint64_t kMostKeptBytes = 256 << 20;
    if (const auto found = kept_.find(sample.file); found != kept_.end()) return found->second;
    std::vector<Literal> outputs = executable_.run(sample);
    for (const Literal& output : outputs) computedBytes_ += output.bytes().size();
    if (computedBytes_ <= kMostKeptBytes) kept_.emplace(sample.file, outputs);
    return outputs;
  }

 private:
  Executable executable_;
  std::map<Path, std::vector<Literal>> kept_;
  uint64_t computedBytes_ = 0;
};

}  // namespace pirc::quantizer
