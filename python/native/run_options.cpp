#include "run_options.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <pirc/world.h>

#include <bit>

#include "bindings.h"
#include "runtime/rings/launcher.h"
#include "support/error.h"

namespace pirc::python {
namespace {

const char* textOrNull(const std::optional<std::string>& text) {
  return text ? text->c_str() : nullptr;
}

// To `sys.stdout` as it is at that moment, as Python's own `print` does.
void printToStdout(void*, const char* text, const pirc_tensor*) noexcept {
  const nanobind::gil_scoped_acquire acquired;
  PySys_FormatStdout("%s", text);
}

std::tuple<int, int, int, int> readLauncher() {
  pirc_launcher launcher;
  if (!pirc_read_launcher(&launcher)) throw UsageError(launcher.problem);
  return {launcher.rank, launcher.size, launcher.local_rank, launcher.device};
}

}  // namespace

pirc_status RunOptions::createContext(const pirc_model* model, pirc_context** context) const {
  pirc_options options = PIRC_OPTIONS_INIT;
  options.threads = threads;
  options.workspace_limit = workspaceLimit;
  options.device_index = deviceIndex;
  options.timeout_ms = timeoutMs;
  options.next_endpoints = textOrNull(nextEndpoints);
  options.previous_endpoints = textOrNull(previousEndpoints);
  options.stage_key = textOrNull(stageKey);
  options.printer.print = printToStdout;

  pirc_world peers = PIRC_WORLD_INIT;
  std::vector<pirc_ring> rings;
  if (world) {
    for (const auto& [id, ranks] : world->rings) {
      rings.push_back({id, std::ssize(ranks), ranks.data()});
    }
    peers.rank = world->rank;
    peers.size = world->size;
    peers.communicator = std::bit_cast<void*>(world->communicator);
    peers.address = textOrNull(world->address);
    peers.ring_count = std::ssize(rings);
    peers.rings = rings.data();
    options.world = &peers;
  }
  return pirc_context_create(model, &options, context);
}

void bindRunOptions(nanobind::module_& module) {
  using namespace nanobind::literals;
  module.def("read_launcher", readLauncher);
  nanobind::class_<World>(module, "World")
      .def(nanobind::init<int32_t, int32_t, uintptr_t, decltype(World::address),
                          decltype(World::rings)>(),
           "rank"_a, "size"_a, "communicator"_a, "address"_a.none(), "rings"_a);
  nanobind::class_<RunOptions>(module, "Options")
      .def(nanobind::init<>())
      .def_rw("threads", &RunOptions::threads)
      .def_rw("workspace_limit", &RunOptions::workspaceLimit)
      .def_rw("device_index", &RunOptions::deviceIndex)
      .def_rw("weights", &RunOptions::weights)
      .def_rw("map_weights", &RunOptions::mapsWeights)
      .def_rw("timeout_ms", &RunOptions::timeoutMs)
      .def_rw("seed", &RunOptions::seed)
      .def_rw("world", &RunOptions::world)
      .def_rw("next_endpoints", &RunOptions::nextEndpoints)
      .def_rw("previous_endpoints", &RunOptions::previousEndpoints)
      .def_rw("stage_key", &RunOptions::stageKey);
}

}  // namespace pirc::python
