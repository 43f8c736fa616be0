// Long scans and scatters. A block goes through the serial axes a chunk at a time: its threads
// compute their terms side by side, and then combine them in order.
#include "codegen/cuda/schedule.h"
#include "codegen/cuda/spelling.h"

namespace pirc::cuda {

Variant scheduleAccumulation(const Scheduling& scheduling, std::span<const Axis> taskAxes,
                             std::span<const Axis> serialAxes) {
  const ScalarBody::Accumulation& how = *scheduling.body.accumulation;
  const std::string combiner = combinerText(how.combiner, scheduling.views.back().dtype);
  const DimExpr length = product(extentsOf(serialAxes));
  const DimExpr tasks = product(extentsOf(taskAxes));
  const DimExpr threads = kWarp * min(max(ceilDiv(length, kWarp), 1), kMostThreads / kWarp);

  KernelWriter out(scheduling.views);
  BodyWriter body(out, scheduling.body, false);
  out.shareResult();
  const Point task = Point().at(taskAxes, out.split(out.blockNumber(tasks), extentsOf(taskAxes)));
  const DimExpr thread = out.threadNumber(threads);
  if (how.isScan) out.line("auto total = {}::identity();", combiner);
  out.loop(0, length, out.name("threads", threads), 1, [&](DimExpr first) {
    const DimExpr slot = out.name("slot", first + thread);
    const DimExpr number = out.nameBelow("number", min(slot, length - 1), length);
    const Point point = task.at(serialAxes, out.split(number, extentsOf(serialAxes)));
    const std::string value = body.value(how.term, point);
    const std::string place = body.destination(point);
    const std::string isInside = out.holds(atMost(slot + 1, length));
    if (how.isScan) {
      out.line("const auto result = scanBlock<{}>({}, total);", combiner, value);
      return out.when(isInside, [&] { out.line("store({}, result);", place); });
    }
    out.line("{}({}, {});",
             how.combiner == ScalarOp::Copy ? "overwriteInOrder"
                                            : fmt::format("combineInOrder<{}>", combiner),
             isInside.empty() ? place : fmt::format("{} ? {} : nullptr", isInside, place), value);
  });
  return out.finish(how.isScan ? "A scan by each block" : "A scatter by each block", tasks,
                    threads);
}

}  // namespace pirc::cuda
