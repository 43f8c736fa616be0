#include "interrupt.h"

#include <nanobind/nanobind.h>
#include <pthread.h>

#include <atomic>
#include <csignal>

namespace pirc::python {
namespace {

std::atomic<unsigned long> mainThread;
std::atomic<pirc_context*> mainThreadsRun;
std::atomic<int> handlersAtWork;

void onInterrupt(int signal) {
  PyErr_SetInterruptEx(signal);
  ++handlersAtWork;
  pirc_cancel(mainThreadsRun);
  --handlersAtWork;
}

}  // namespace

void watchForInterrupts() {
  using nanobind::module_;
  const module_ signals = module_::import_("signal");
  if (!signals.attr("getsignal")(SIGINT).is(signals.attr("default_int_handler"))) return;
  mainThread = nanobind::cast<unsigned long>(
      module_::import_("threading").attr("main_thread")().attr("ident"));
  PyOS_setsig(SIGINT, onInterrupt);
}

Interruptible::Interruptible(pirc_context* context) {
  if (pthread_self() == mainThread) mainThreadsRun = context;
}

Interruptible::~Interruptible() {
  if (pthread_self() != mainThread) return;
  mainThreadsRun = nullptr;
  // A handler on another thread may still hold the context.
  while (handlersAtWork != 0) sched_yield();
}

}  // namespace pirc::python
