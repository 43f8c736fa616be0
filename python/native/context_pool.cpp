#include "context_pool.h"

#include <nanobind/nanobind.h>
#include <pthread.h>

#include <algorithm>

namespace pirc::python {
namespace {

// Unlike getpid, it costs no system call.
unsigned forkCount() {
  static unsigned count = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count;
}

}  // namespace

struct ContextPool::Slot {
  Owned context = {nullptr, nullptr};
  // The one that holds `turn`, and those that wait for it.
  int users = 0;
  std::mutex turn;
};

ContextPool::ContextPool(std::function<Owned()> create, bool takeTurns)
    : create_(std::move(create)), takeTurns_(takeTurns), forks_(forkCount()) {}

ContextPool::~ContextPool() { abandonIfForked(); }

// A child has none of the contexts' threads, so it can neither use nor end them.
void ContextPool::abandonIfForked() {
  if (std::exchange(forks_, forkCount()) == forkCount()) return;
  for (auto& slot : slots_) std::ignore = slot.release();
  slots_.clear();
}

ContextPool::Lease::Lease(ContextPool& pool) {
  pool.abandonIfForked();
  const auto found = std::ranges::find_if(
      pool.slots_, [&](const auto& slot) { return slot->users == 0 || pool.takeTurns_; });
  slot_ = (found != pool.slots_.end() ? *found : pool.slots_.emplace_back(new Slot)).get();
  ++slot_->users;
  std::unique_lock turn(slot_->turn, std::try_to_lock);
  try {
    if (!turn) {
      const nanobind::gil_scoped_release released;
      turn.lock();
    }
    if (!slot_->context) {
      slot_->context = [&] {
        const nanobind::gil_scoped_release released;
        return pool.create_();
      }();
    }
  } catch (...) {
    --slot_->users;
    throw;
  }
  turn.release();
}

ContextPool::Lease::~Lease() {
  --slot_->users;
  slot_->turn.unlock();
}

pirc_context* ContextPool::Lease::context() const { return slot_->context.get(); }

void ContextPool::cancel() {
  for (const auto& slot : slots_) pirc_cancel(slot->context.get());
}

void ContextPool::trim() {
  abandonIfForked();
  if (slots_.empty()) return;
  const auto isIdle = [](const auto& slot) { return slot->users == 0; };
  slots_.erase(std::remove_if(slots_.begin() + 1, slots_.end(), isIdle), slots_.end());
  if (isIdle(slots_[0])) pirc_release_memory(slots_[0]->context.get());
}

}  // namespace pirc::python
