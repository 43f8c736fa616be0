#include "codegen/cpu/task_parts.h"

#include "codegen/body/index_symbols.h"

namespace pirc::cpu {

DimExpr forTaskParts(loop::Builder& builder, Dims extents, DimExpr rows, DimExpr columns,
                     const std::function<void(const Dims&, const TaskPart&)>& body) {
  const auto named = [&](DimExpr value, int64_t least, DimExpr most) {
    return value.constant() ? value : builder.name(builder.index(value), {least, most.range().max});
  };
  extents.push_back(rows * columns);
  return builder.forTaskRuns(extents, [&](const Dims& task, DimExpr end) {
    if (rows == 1 || columns == 1) {
      const DimExpr all = extents.back();
      const IndexRange run = {named(task.back(), 0, all), named(end, 1, all)}, single = {0, 1};
      return body(task, rows == 1 ? TaskPart{single, run} : TaskPart{run, single});
    }
    // The end of a row, then whole rows, and then the start of a row.
    const loop::Ref next = builder.variable(builder.index(task.back()));
    builder.loop(0, 3, 1, [&](DimExpr) {
      const DimExpr first = builder.name(builder.get(next));
      builder.when(atMost(first + 1, end), [&] {
        const DimExpr left = builder.name(builder.index(end - first));
        const DimExpr row = named(floorDiv(first, max(columns, 1)), 0, rows - 1);
        const DimExpr column = named(first - row * columns, 0, columns);
        const DimExpr wholeRows = floorDiv(left, max(columns, 1)) * (1 - min(column, 1));
        const TaskPart part = {{row, named(row + max(wholeRows, 1), 1, rows)},
                               {column, named(min(column + left, columns), 1, columns)}};
        builder.set(next, builder.index((part.rows.end - 1) * columns + part.columns.end));
        body(task, part);
      });
    });
  });
}

}  // namespace pirc::cpu
