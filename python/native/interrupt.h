// Lets Ctrl-C end a run on the main thread, where Python would wait for the run to return.
#pragma once

#include <pirc/runtime.h>

namespace pirc::python {

// Puts itself before Python's handler of SIGINT, if that is the one that raises KeyboardInterrupt.
// A handler that the program sets later replaces both.
void watchForInterrupts();

// While it lasts, an interrupt cancels the context's run, if this is the main thread.
class Interruptible {
 public:
  explicit Interruptible(pirc_context* context);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();
};

}  // namespace pirc::python
