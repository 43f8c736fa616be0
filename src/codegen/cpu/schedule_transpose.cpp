#include "codegen/cpu/schedule_transpose.h"

#include "codegen/cpu/body_emitter.h"
#include "codegen/cpu/short_axes.h"
#include "codegen/cpu/zip.h"

namespace pirc::cpu {
namespace {

// Whether every load is whole along `read`, and some load would go lane by lane along `written`.
bool readsBetterAlong(const ScalarBody& body, const Axis& read, const Axis& written) {
  const auto isWhole = [&](const ScalarNode& load, const Axis& axis) {
    const std::optional<DimExpr> stride = strideAlong(body, load.expr, axis.index);
    return stride && stride->range().min >= 0 && stride->range().max <= 1;
  };
  bool isBetter = false;
  for (const ScalarNode& node : body.nodes) {
    if (node.kind != ScalarNode::Kind::Load) continue;
    if (!isWhole(node, read)) return false;
    isBetter =
        isBetter || (!isWhole(node, written) && strideAlong(body, node.expr, read.index) == 1);
  }
  return isBetter;
}

class TransposeSchedule {
 public:
  TransposeSchedule(Scheduling& scheduling, const Axis& read, const Axis& written)
      : builder_(scheduling.builder),
        emitter_(builder_, scheduling.body, scheduling.unit, scheduling.resultBuffer()),
        result_(scheduling.body.result),
        read_(read),
        written_(written),
        rows_(lanesInChunk(scheduling.views.back().dtype)),
        lanes_(rows_ * scheduling.unit.bytes / kChunkBytes) {
    while (lanes_ > rows_ && lanes_ > read.extent.range().max) lanes_ /= 2;
  }

  bool hasWholeTiles() const {
    return read_.extent.range().max >= lanes_ && written_.extent.range().max >= rows_;
  }

  DimExpr build(std::span<const Axis> outerAxes) {
    Dims extents = extentsOf(outerAxes);
    extents.insert(extents.end(), {blocksOf(read_), blocksOf(written_)});
    return builder_.forTasks(extents, [&](const Dims& task) {
      const Point outer = Point().at(outerAxes, task);
      const Block read = blockOf(read_, task[outerAxes.size()]);
      const Block written = blockOf(written_, task.back());
      const auto cover = [&](int lanes, int rows) {
        forTiles(read, lanes, [&](DimExpr first) {
          forTiles(written, rows, [&](DimExpr row) {
            if (rows > 1) return emitTile(outer, first, row);
            emitter_.store(outer.at(read_.index, first).at(written_.index, row));
          });
        });
      };
      builder_.when(
          allOf({atLeast(read_.extent, lanes_), atLeast(written_.extent, rows_)}),
          [&] { cover(lanes_, rows_); }, [&] { cover(1, 1); });
    });
  }

 private:
  // A task is a square of this side, which is a multiple of any tile's. The last one along each
  // axis takes the rest too, so that its last tile can move back until it fits.
  static constexpr int64_t kBlockSide = 64;

  struct Block {
    DimExpr begin, end;
  };

  static DimExpr blocksOf(const Axis& axis) {
    return max(floorDiv(axis.extent, kBlockSide), min(axis.extent, 1));
  }

  Block blockOf(const Axis& axis, DimExpr number) {
    const DimExpr begin = number * kBlockSide;
    const DimExpr isLast = max(number + 2 - blocksOf(axis), 0);
    return {begin, builder_.name(min(begin + (1 + isLast) * kBlockSide, axis.extent))};
  }

  void forTiles(const Block& block, int size, const std::function<void(DimExpr)>& body) {
    builder_.loop(block.begin, block.end, size, [&](DimExpr first) {
      body(builder_.name(builder_.index(min(first, block.end - size))));
    });
  }

  void emitTile(const Point& outer, DimExpr first, DimExpr firstRow) {
    const loop::Refs rows = mapTo(sequence(0, rows_), [&](int64_t row) {
      const Point point =
          outer.at(written_.index, firstRow + row).across(read_.index, first, lanes_);
      return builder_.splat(emitter_.evaluate(result_, point), lanes_);
    });
    const loop::Refs columns = zipChunks(builder_, rows);
    for (int column = 0; column < rows_; ++column) {
      for (int chunk = 0; chunk < lanes_; chunk += rows_) {
        emitter_.storeResult(
            builder_.extract(columns[column], chunk, rows_),
            outer.at(read_.index, first + chunk + column).across(written_.index, firstRow, rows_));
      }
    }
  }

  loop::Builder& builder_;
  BodyEmitter emitter_;
  int result_;
  Axis read_, written_;
  // A tile is `rows_` vectors of `lanes_`, and each of its columns fills a chunk.
  int rows_, lanes_;
};

}  // namespace

std::optional<DimExpr> scheduleTranspose(Scheduling& scheduling, const IterationSpace& space) {
  // A tile has up to 16 copies of the body.
  constexpr int kMostCost = 32;
  const ScalarBody& body = scheduling.body;
  const auto isNarrow = [](const View& view) {
    return view.dtype != DType::Bool && sizeOf(view.dtype) < sizeof(float);
  };
  if (std::ranges::none_of(scheduling.views, isNarrow) ||
      scheduling.views.back().dtype == DType::Bool || body.cost() > kMostCost ||
      std::ranges::any_of(body.nodes, &ScalarNode::isReduction) || body.accumulation ||
      !body.indirect.empty() || space.taskAxes.size() < 2 ||
      strideAlong(body, body.destination, space.innermost.index) != 1) {
    return std::nullopt;
  }
  std::vector<Axis> outerAxes(space.taskAxes.begin(), space.taskAxes.end() - 1);
  const auto read = std::ranges::find_if(
      outerAxes, [&](const Axis& axis) { return readsBetterAlong(body, axis, space.innermost); });
  if (read == outerAxes.end()) return std::nullopt;
  TransposeSchedule schedule(scheduling, *read, space.innermost);
  if (!schedule.hasWholeTiles()) return std::nullopt;
  outerAxes.erase(read);
  return schedule.build(outerAxes);
}

}  // namespace pirc::cpu
