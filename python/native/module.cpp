// The module `pirc._native`, and which exception each kind of failure raises.
#include <cstring>
#include <system_error>

#include "bindings.h"
#include "context_pool.h"
#include "support/error.h"

namespace pirc::python {
namespace {

const char* exceptionFor(pirc_status status) {
  switch (status) {
    case PIRC_INVALID_ARGUMENT:
    case PIRC_OUTPUT_TOO_SMALL: return "UsageError";
    case PIRC_INVALID_INPUT:
    case PIRC_INVALID_WEIGHTS: return "InputError";
    case PIRC_OUT_OF_MEMORY: return "OutOfMemoryError";
    case PIRC_CANCELLED: return "CancelledError";
    case PIRC_TIMED_OUT: return "TimedOutError";
    case PIRC_PEER_ERROR: return "PeerError";
    case PIRC_STATE_LOST: return "StateLostError";
    default: return "RunError";
  }
}

void raiseAs(const char* exception, const std::exception& error) {
  // A name from a model need not be UTF-8.
  const auto message = nanobind::steal(
      PyUnicode_DecodeUTF8(error.what(), std::strlen(error.what()), "backslashreplace"));
  const nanobind::object type = nanobind::module_::import_("pirc._errors").attr(exception);
  PyErr_SetObject(type.ptr(), message.ptr());
}

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const RunFailure& error) {
    raiseAs(exceptionFor(error.status), error);
  } catch (const InputError& error) {
    raiseAs("InputError", error);
  } catch (const std::system_error& error) {
    raiseAs("InputError", error);
  } catch (const UsageError& error) {
    raiseAs("UsageError", error);
  } catch (const InternalError& error) {
    raiseAs("InternalError", error);
  }
}

}  // namespace
}  // namespace pirc::python

NB_MODULE(_native, module) {  // NOLINT
  nanobind::register_exception_translator(pirc::python::translate);
  // Daemon threads and tracebacks keep objects alive to the end, through no fault of this module.
  nanobind::set_leak_warnings(false);
  module.attr("version") = PIRC_VERSION;
  pirc::python::bindRunOptions(module);
  pirc::python::bindModel(module);
  pirc::python::bindBuilder(module);
}
