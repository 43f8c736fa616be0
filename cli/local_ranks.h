// The ranks of a distributed model that this process runs: one under a launcher, or else one for
// each of several GPUs. Any other model is one rank.
#pragma once

#include "session.h"

namespace pirc::cli {

class LocalRanks {
 public:
  explicit LocalRanks(ExecutionOptions options);

  size_t count() const { return ranks_.size(); }
  // With the rank's own program, files and GPU.
  ExecutionOptions& options(size_t index) { return ranks_[index].options; }
  // With its number for each `{rank}`.
  std::string textOf(size_t index, std::string text) const;
  // Where that rank puts what the user wants in `folder`.
  Path folderOf(size_t index, const Path& folder) const;
  // Those that an earlier run on more ranks has left there. Only rank 0's process is told of them.
  std::vector<Path> foldersOfLaterRanks(const Path& folder) const;
  // Whether other processes run further ranks.
  bool hasRemoteRanks() const { return worldSize_ > std::ssize(ranks_); }

  // Compiles each program, and then calls `work` for all at once, each with a new context. A
  // failure of the runtime becomes an InputError.
  void run(const std::function<void(size_t index, Session&)>& work) const;

 private:
  struct Rank {
    int64_t number;
    ExecutionOptions options;
  };

  void addRank(int64_t number, int64_t device);
  void runTeam(const std::function<void(size_t, Session&)>& work) const;

  ExecutionOptions given_;
  std::map<int64_t, Path> models_;
  std::vector<Rank> ranks_;
  int64_t worldSize_ = 1;
};

}  // namespace pirc::cli
