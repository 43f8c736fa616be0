// The contexts of one model, shared among Python's threads. All of this needs the GIL.
#pragma once

#include <pirc/runtime.h>

#include <functional>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <vector>

namespace pirc::python {

class RunFailure : public std::runtime_error {
 public:
  RunFailure(pirc_status code, const std::string& message) : runtime_error(message), status(code) {}
  pirc_status status;
};

class ContextPool {
  struct Slot;

 public:
  using Owned = std::unique_ptr<pirc_context, void (*)(pirc_context*)>;

  // `create` is called without the GIL. If calls `takeTurns`, they all share one context; else each
  // that finds all contexts busy adds one.
  ContextPool(std::function<Owned()> create, bool takeTurns);
  ContextPool(const ContextPool&) = delete;
  ContextPool& operator=(const ContextPool&) = delete;
  ~ContextPool();

  // The sole use of one context.
  class Lease {
   public:
    explicit Lease(ContextPool& pool);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    pirc_context* context() const;

   private:
    Slot* slot_;
  };

  void cancel();
  // Ends the idle contexts but one, which gives back its memory.
  void trim();

 private:
  void abandonIfForked();

  std::function<Owned()> create_;
  bool takeTurns_;
  unsigned forks_;
  std::vector<std::unique_ptr<Slot>> slots_;
};

}  // namespace pirc::python
