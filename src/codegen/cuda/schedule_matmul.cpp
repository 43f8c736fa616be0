// Matmul and dense convolution, by the tiles of device/tiles.cuh. A convolution's rows are its
// pixels, and its depth is that of all taps together.
#include "codegen/body/contraction.h"
#include "codegen/body/index_symbols.h"
#include "codegen/body/long_sums.h"
#include "codegen/cuda/grouped_factor.h"
#include "codegen/cuda/schedule.h"
#include "codegen/cuda/syntax.h"
#include "codegen/cuda/tiling.h"
#include "ops/contractions.h"
#include "support/text.h"

namespace pirc::cuda {
namespace {

// The `Access` of device/tile_loaders.cuh.
struct MatrixAccess {
  int lanes = 1;
  bool downwards = false;

  std::string type() const { return fmt::format("Access<{}, {}>", lanes, downwards); }
};

// As many as 16 bytes hold, and the tensor cores take at once.
int maxLanesOf(DType dtype) { return std::min(16 / static_cast<int>(sizeOf(dtype)), 8); }

// The most lanes, up to `limit`, for which `isAlignedFor` is sure to hold.
int provenLanes(int limit, const std::function<Condition(int)>& isAlignedFor) {
  while (limit > 1 && decide(isAlignedFor(limit)) != true) limit /= 2;
  return limit;
}

class MatmulSchedule {
 public:
  explicit MatmulSchedule(Scheduling& scheduling)
      : scheduling_(scheduling),
        body_(scheduling.body),
        contraction_(scheduling.kernel, body_, scheduling.views),
        tensorCores_(tensorCoresFor(contraction_.types, scheduling.target.precision)) {
    if (body_.contraction->is(prim::kGroupedMatmul)) takeGroups();
    for (const Axis& axis : contraction_.pixelAxes) {
      const bool isBatch =
          !axis.index.constant() && contraction_.weightOffset.dependsOn(axis.index);
      const auto merged = isBatch || rowAxes_.empty() || !contraction_.windows.empty()
                              ? std::nullopt
                              : body_.merge(rowAxes_.back(), axis, {&contraction_.inputOffset, 1});
      if (merged) {
        rowAxes_.back() = *merged;
      } else {
        (isBatch ? batchAxes_ : rowAxes_).push_back(axis);
      }
    }
    sizes_ = {.batches = product(extentsOf(batchAxes_)) * contraction_.groups,
              .rows = product(extentsOf(rowAxes_)),
              .columns = contraction_.channels,
              .depth = contraction_.products()};
  }

  void addVariants() {
    const MatrixAccess proven = leftAccess();
    const bool hasImage = std::ranges::any_of(std::span(contraction_.pixelAxes).subspan(1),
                                              [](const Axis& axis) { return axis.extent != 1; });
    if (groups_) {
      for (const int64_t rows :
           {int64_t{1}, std::clamp<int64_t>(sizes_.rows.range().max, 1, kFewRows)}) {
        add(groupedRowsTiling(sizes_, limitsFor(proven), groups_->bits(), rows), proven);
      }
    } else if (body_.contraction->is(prim::kPackedMatmul) || !hasImage) {
      add(fewRowsTiling(sizes_, limitsFor(proven)), {});
    }

    // A large product is worth a kernel for just the sizes that allow whole vectors.
    MatrixAccess hoped = proven;
    const int widest = maxLanesOf(contraction_.types.left);
    if (tensorCores_ && decide(isLeftAligned(widest)) != false) hoped = {widest};
    if (std::optional<Tiling> large = largeTiling(sizes_, limitsFor(hoped))) {
      if (hoped.lanes > 1) large->condition = allOf({large->condition, isLeftAligned(hoped.lanes)});
      add(*large, hoped);
    }
    add(smallTiling(sizes_, limitsFor(proven)), proven);
  }

 private:
  void takeGroups() {
    const Target& target = scheduling_.target;
    if (contraction_.layout.panelWidth != target.groupedPanelWidth()) {
      unsupported(fmt::format("on a GPU, groups in panels of {}", contraction_.layout.panelWidth));
    }
    groups_ = prim::GroupFormat::of(*body_.contraction);
    // The codes stand for any floats.
    tensorCores_ =
        tensorCoresFor({contraction_.types.left, DType::Float32, DType::Float32}, target.precision);
  }

  std::string_view sumType() const { return computedType(contraction_.types.accumulator); }

  TilingLimits limitsFor(MatrixAccess left) const {
    return {.sums = isHalf(contraction_.types.accumulator) ? DType::Float32
                                                           : contraction_.types.accumulator,
            .tensorCores = tensorCores_,
            .panelWidth = contraction_.layout.panelWidth,
            .hasShortVectors = (!left.downwards && left.lanes < 4) || rightLanes() < 4};
  }

  // ---- How threads share the three matrices

  Condition isLeftAligned(int lanes) const {
    const View& view = scheduling_.views[contraction_.inputBuffer];
    std::vector<Condition> aligned = {equal(contraction_.inputDepthStride, 1),
                                      isAligned(view.offset + contraction_.inputOffset, lanes),
                                      isAligned(contraction_.depth, lanes)};
    for (const WindowAxis& axis : contraction_.windows) {
      aligned.push_back(isAligned(axis.inputStride, lanes));
    }
    return allOf(aligned);
  }

  MatrixAccess leftAccess() const {
    if (contraction_.inputDepthStride != 1 || contraction_.depth == 1) return {.downwards = true};
    return {provenLanes(maxLanesOf(contraction_.types.left),
                        [&](int lanes) { return isLeftAligned(lanes); })};
  }

  int rightLanes() const {
    const PackedLayout& layout = contraction_.layout;
    if (layout.interleave > 1) return 1;
    return std::min(maxLanesOf(contraction_.types.right), static_cast<int>(layout.panelWidth));
  }

  Condition isResultAligned(int lanes) const {
    const Axis& channels = contraction_.channelAxis;
    if (mod(sizes_.columns, lanes) != 0) return anyOf({});
    const DimExpr vector =
        indexSymbol("vector", rangeBetween(0, max(floorDiv(channels.extent, lanes), 1)));
    const Point point = Point().across(channels.index, vector * lanes, lanes);
    return isVector(scheduling_.views.back(), substitute(body_.destination, point.indices), point);
  }

  MatrixAccess resultAccess() const {
    // A vector of the result, or of a residual, is one access.
    int limit = maxLanesOf(scheduling_.views.back().dtype);
    for (const ScalarNode& node : body_.nodes) {
      if (node.kind == ScalarNode::Kind::Load && node.indices.size() > 1) {
        limit = std::min(limit, maxLanesOf(node.dtype));
      }
    }
    const int lanes = provenLanes(limit, [&](int each) { return isResultAligned(each); });
    const auto isContiguous = [&](const Axis& axis) {
      const auto linear =
          axis.index.constant() ? std::nullopt : linearIn(body_.destination, axis.index);
      return linear && linear->coefficient == 1;
    };
    return {lanes,
            lanes == 1 && (sizes_.columns == 1 || std::ranges::any_of(rowAxes_, isContiguous))};
  }

  // ---- The kernel

  // One variant while it is written.
  struct VariantCode {
    KernelWriter out;
    Point batch;
    DimExpr group, tile, part;
  };

  void add(const Tiling& tiling, MatrixAccess left) {
    if (!scheduling_.isReachable(tiling.condition)) return;
    const bool isRow = tiling.kind == Tiling::Kind::FewRows;
    const MatrixAccess result = isRow ? MatrixAccess() : resultAccess();
    VariantCode variant = {KernelWriter(scheduling_.views)};
    KernelWriter& out = variant.out;
    const DimExpr blocks = writePosition(variant, tiling);
    writeLeft(variant);
    writeRight(variant);
    writeFinish(variant, result.lanes);

    constexpr std::string_view kFactors = "corner, begin, end, locate, left, right";
    if (isRow && groups_) {
      out.line("GroupedRowSums<{}, {}, {}> tile;", tiling.rows, tiling.columns, tiling.threads);
      out.line("tile.accumulate<{}, {}>({});", std::min(left.lanes, 4), depthLimits(), kFactors);
    } else if (isRow) {
      out.line("RowSums<{}, {}, {}> tile;", sumType(), tiling.columns, tiling.threads);
      out.line("tile.accumulate<{}, {}>({});", rightLanes(), depthLimits(), kFactors);
    } else {
      out.line("{}<{}, {}, {}, {}, {}> tile;", tensorCores_ ? "TensorTile" : "PlainTile",
               tensorCores_ ? coresName(*tensorCores_) : sumType(), tiling.rows, tiling.columns,
               tiling.threads, tiling.stepVectors);
      // Neighbouring windows read the same pixels.
      const bool isReread = sizes_.depth != contraction_.depth;
      out.line("auto& slab = accumulateTile<{}, {}, {}, {}>(tile, {});", left.type(), rightLanes(),
               isReread, depthLimits(), kFactors);
    }
    if (tiling.parts != 1) {
      const std::string scratch = out.scratch(tiling.scratchBytes(limitsFor(left).sums, sizes_));
      const std::string tile = out.index(variant.tile), part = out.index(variant.part);
      out.line("if (!joinParts<{}>(tile, {}, {}, {}, {})) return;",
               isRow ? tiling.rows * tiling.columns : tiling.threads, scratch, tile, part,
               out.index(tiling.parts));
    }
    if (isRow) {
      out.line("tile.finish(corner, finish);");
    } else {
      out.line("finishTile<{}>(tile, slab, corner, finish);", result.type());
    }
    const std::string summary =
        fmt::format("A product in tiles of {} by {}", tiling.rows, tiling.columns);
    scheduling_.add(out.finish(summary, blocks, tiling.threads), tiling.condition);
  }

  // Finds the block's tile and its part of the depth. Returns the number of blocks.
  DimExpr writePosition(VariantCode& variant, const Tiling& tiling) const {
    KernelWriter& out = variant.out;
    const DimExpr across = ceilDiv(sizes_.columns, tiling.columns);
    const DimExpr band = tiling.bandWidth(sizes_);
    Dims grid = extentsOf(batchAxes_);
    grid.insert(grid.end(), {contraction_.groups, band == across ? 1 : floorDiv(across, band),
                             ceilDiv(sizes_.rows, tiling.rows), band});
    const DimExpr blocks = product(grid) * tiling.parts;

    const Dims split = out.delinearize(out.blockIndex(blocks), {product(grid), tiling.parts});
    variant.tile = split[0];
    variant.part = split[1];
    const Dims position = out.delinearize(variant.tile, grid);
    variant.batch = Point().at(batchAxes_, position);
    const auto inner = std::span(position).subspan(batchAxes_.size());
    variant.group = inner[0];
    const DimExpr row = inner[2] * tiling.rows;
    const DimExpr column = (inner[1] * band + inner[3]) * tiling.columns;
    const Dims corner = {row, column, min(sizes_.rows - row, tiling.rows),
                         min(sizes_.columns - column, tiling.columns)};
    out.line("const auto corner = cornerAt({});",
             join(corner, ", ", [&](DimExpr each) { return out.index(each); }));

    // The loop over the depth looks ahead by less than this.
    constexpr int64_t kOvershoot = 512;
    const std::string_view type = indexType((sizes_.depth + kOvershoot).range());
    const DimExpr begin = variant.part * tiling.partDepth;
    out.line("const {} begin = {};", type, out.index(begin));
    out.line("const {} end = {};", type, out.index(min(begin + tiling.partDepth, sizes_.depth)));
    return blocks;
  }

  std::string depthLimits() const {
    const auto isMultipleOf = [&](int step) { return isAligned(sizes_.depth, step); };
    return fmt::format("DepthLimits<{}, {}, {}, {}>",
                       std::min<int64_t>(sizes_.depth.range().max, std::numeric_limits<int>::max()),
                       provenLanes(64, isMultipleOf), kMaxUnblockedProducts, 2 * kProductBlock);
  }

  Point pixelAt(VariantCode& variant, DimExpr row) const {
    return variant.batch.at(rowAxes_, variant.out.delinearize(row, extentsOf(rowAxes_)));
  }

  // `lanes` of them are taken at a time.
  static DimExpr parameter(KernelWriter& out, const std::string& name, DimExpr extent,
                           int lanes = 1) {
    return out.newSymbol(name, rangeBetween(0, max(extent, 1)), {lanes, 0});
  }

  // Returns where the window starts along each axis, as symbols for use in `left`.
  Dims writeLocate(VariantCode& variant) const {
    KernelWriter& out = variant.out;
    const auto imageAxes = std::span(contraction_.pixelAxes).last(contraction_.windows.size());
    // That of the window's first tap, even if it is padding.
    DimExpr offset = contraction_.inputOffset +
                     variant.group * contraction_.depth * contraction_.inputDepthStride;
    Dims starts;
    for (size_t i = 0; i < imageAxes.size(); ++i) {
      starts.push_back(contraction_.windows[i].start(imageAxes[i].index));
      offset = offset + starts.back() * contraction_.windows[i].inputStride;
    }

    Dims located;
    out.block(
        "struct Located",
        [&] {
          out.line("const {}* first;", storedType(contraction_.types.left));
          for (size_t i = 0; i < starts.size(); ++i) {
            out.line("{} start{};", indexType(starts[i].range()), i);
            located.push_back(indexSymbol(fmt::format("located.start{}", i), starts[i].range()));
          }
        },
        ";");
    const DimExpr row = parameter(out, "row", sizes_.rows);
    out.block(
        fmt::format("const auto locate = [&]({})", KernelWriter::declaration(row)),
        [&] {
          const Point pixel = pixelAt(variant, row);
          std::vector<std::string> fields = {
              out.address(contraction_.inputBuffer, substitute(offset, pixel.indices))};
          for (const DimExpr start : starts) {
            fields.push_back(fmt::format("{}({})", indexType(start.range()),
                                         out.index(substitute(start, pixel.indices))));
          }
          out.line("return Located{{{}}};", join(fields, ", "));
        },
        ";");
    return located;
  }

  void writeLeft(VariantCode& variant) const {
    KernelWriter& out = variant.out;
    const Dims starts = writeLocate(variant);
    const DimExpr k = parameter(out, "k", sizes_.depth);
    out.block(
        fmt::format("const auto left = [&](const Located& located, {})",
                    KernelWriter::declaration(k)),
        [&] {
          Dims box = mapTo(contraction_.windows,
                           [](const WindowAxis& axis) { return DimExpr(axis.taps); });
          box.push_back(contraction_.depth);
          const Dims taps = out.delinearize(k, box);
          DimExpr inWindow = taps.back() * contraction_.inputDepthStride;
          std::vector<Condition> inside;
          for (size_t i = 0; i < contraction_.windows.size(); ++i) {
            const WindowAxis& axis = contraction_.windows[i];
            inWindow = inWindow + taps[i] * axis.dilation * axis.inputStride;
            if (axis.staysInside(1, 0, axis.reach())) continue;
            const DimExpr position = out.name("position", starts[i] + taps[i] * axis.dilation);
            inside.insert(inside.end(),
                          {atLeast(position, 0), atMost(position + 1, axis.inputSize)});
          }
          const std::string tap = out.index(out.name("tap", inWindow));
          const std::string isInside = out.holds(allOf(inside));
          out.line("return Source<{}>{{located.first + {}, {}}};",
                   storedType(contraction_.types.left), tap, isInside.empty() ? "true" : isInside);
        },
        ";");
  }

  void writeRight(VariantCode& variant) const {
    KernelWriter& out = variant.out;
    if (groups_) return writeGroupedFactor(out, contraction_, *groups_);
    const DimExpr k = parameter(out, "k", sizes_.depth);
    const DimExpr column = parameter(out, "column", sizes_.columns);
    const PackedLayout& layout = contraction_.layout;
    const std::string first = out.address(
        contraction_.weightBuffer, substitute(contraction_.weightOffset, variant.batch.indices) +
                                       variant.group * contraction_.weightGroupStride +
                                       layout.offsetOf(0, column, contraction_.panelStride));
    out.line("const auto right = rightFactor([&]({}) {{ return {}; }}, [&]({}) {{ return {}; }});",
             KernelWriter::declaration(column), first, KernelWriter::declaration(k),
             out.index(layout.offsetOf(k, 0, 0)));
  }

  void writeFinish(VariantCode& variant, int lanes) const {
    KernelWriter& out = variant.out;
    const DimExpr row = parameter(out, "row", sizes_.rows);
    const DimExpr column = parameter(out, "column", sizes_.columns, lanes);
    out.block(
        fmt::format("const auto finish = [&]({}, {}, Vec<{}, {}> sums)",
                    KernelWriter::declaration(row), KernelWriter::declaration(column), sumType(),
                    lanes),
        [&] {
          const DimExpr channel = variant.group * sizes_.columns + column;
          BodyWriter(out, body_, false)
              .store(pixelAt(variant, row).across(contraction_.channelAxis.index, channel, lanes),
                     "sums");
        },
        ";");
  }

  Scheduling& scheduling_;
  ScalarBody& body_;
  Contraction contraction_;
  std::optional<Precision> tensorCores_;
  std::optional<prim::GroupFormat> groups_;
  // Along the batch axes the weights change.
  std::vector<Axis> batchAxes_, rowAxes_;
  ProductSizes sizes_;
};

}  // namespace

void scheduleMatmul(Scheduling& scheduling) { MatmulSchedule(scheduling).addVariants(); }

}  // namespace pirc::cuda
