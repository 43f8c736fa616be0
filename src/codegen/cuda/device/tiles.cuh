// Matmul, and convolution as a matmul whose left factor is never written out. A kernel supplies:
//   locate(row)                  what `left` needs to know of a row, with the address `first`
//   left(located, k)             the Source of some factors along the depth
//   right.start(column)          the address of the first factors of some columns
//   right.offset(k)              how much further they are at this depth
//   finish(row, column, sums)    applies the epilogue to a vector of columns, and stores it
//
// A tile holds the block's sums in registers, and provides:
//   Left, Right                          the matrices of one step along the depth
//   sum(i)                               each of a thread's `kSums`
//   begin(stage)                         for the first step, once it is in shared memory
//   multiply(stage, next, advance)       calls `advance` when it has read all of `stage`, after
//                                        which it may read `next`
//   putSums(slab, number)                writes so many rows of its sums to shared memory
#pragma once

#include "blocked_sum.cuh"
#include "grid.cuh"
#include "tensor_tile.cuh"

// Where a block's tile starts in the result, and how much of it lies inside.
template <typename Row, typename Column>
struct Corner {
  Row row;
  Column column;
  int rows, columns;
};

template <typename Row, typename Column>
__device__ __forceinline__ Corner<Row, Column> cornerAt(Row row, Column column, int rows,
                                                        int columns) {
  return {row, column, rows, columns};
}

template <typename Start, typename Offset>
struct RightFactor {
  Start start;
  Offset offset;
};

template <typename Start, typename Offset>
__device__ __forceinline__ RightFactor<Start, Offset> rightFactor(Start start, Offset offset) {
  return {start, offset};
}

// Brings the steps of one tile's right factor into shared memory. groups.cuh has another kind.
template <typename Matrix, int Threads, int Lanes, typename Right>
struct RightLoader;

template <typename Matrix, int Threads, int Lanes, typename Start, typename Offset>
struct RightLoader<Matrix, Threads, Lanes, RightFactor<Start, Offset>> {
  const RightFactor<Start, Offset> right;
  using Stored = decltype(read(right.start(0)));
  using Rows = RowLoader<Matrix, Threads, Stored, Lanes, false>;
  static constexpr bool kIsAsync = Rows::kIsAsync;
  const Stored* columns;
  Rows rows;

  template <typename Corner>
  __device__ __forceinline__ RightLoader(RightFactor<Start, Offset> factor, Corner corner)
      : right(factor) {
    const int column = minimum(Rows::column(), (corner.columns - 1) / Rows::kLanes * Rows::kLanes);
    columns = pinned<kIsAsync>(right.start(corner.column + column));
  }

  template <bool HasWholeSteps, typename Depth>
  __device__ __forceinline__ void start(Matrix& to, Depth first, Depth end) {
    rows.start(to, [&](int pass, int) {
      const Depth k = first + Rows::row(pass);
      return Source<Stored>{columns + right.offset(k), HasWholeSteps || k < end};
    });
  }

  __device__ __forceinline__ void finish(Matrix& to) { rows.finish(to); }
};

// What is known of the depth that a block covers, and the constants of codegen/body/long_sums.h.
template <int MaxDepth, int Multiple, int MaxUnblocked, int Block>
struct DepthLimits {
  static constexpr int kMaxDepth = MaxDepth, kMultiple = Multiple;
  static constexpr int kMaxUnblocked = MaxUnblocked, kBlock = Block;
};

// ---- Shared memory

// The sums leave through shared memory, a slab of rows at a time. So the epilogue is compiled once,
// and its stores are coalesced however the sums were held.
template <typename Tile>
struct alignas(16) Slab {
  using Quad = Vec<typename Tile::Sum, 4>;
  static constexpr int kQuads = Tile::kColumns / 4;
  static constexpr int kCount = Tile::kRows * kQuads * sizeof(Quad) > 32768 ? 2 : 1;
  static constexpr int kRows = Tile::kRows / kCount;
  Quad quads[kRows * kQuads];

  // No bank is asked twice by the fragments of any tile, by a column of eight rows, or by every
  // second one of sixteen neighbours.
  __device__ __forceinline__ Quad& quad(unsigned row, unsigned number) {
    const unsigned place = row * kQuads + number;
    const unsigned reversedRow = (row & 1) << 2 | (row & 2) | (row >> 2 & 1);
    return quads[place ^ reversedRow % kQuads ^ (kQuads > 2 ? place >> 3 & 1 : 0)];
  }
};

template <typename Tile>
struct Stage {
  typename Tile::Left left;
  typename Tile::Right right;
};

template <typename Tile, int Stages>
union TileMemory {
  Stage<Tile> stages[Stages];
  Slab<Tile> slab;
};

// ---- The sums

// The totals of a tile's earlier blocks of the depth. They are seldom touched, and `volatile` keeps
// them out of the registers.
template <typename Tile>
struct TileTotals {
  using T = typename Tile::Sum;
  volatile T totals[Tile::kSums];

  __device__ __forceinline__ void endBlock(Tile& tile, bool isFirst) {
#pragma unroll
    for (int i = 0; i < Tile::kSums; ++i) {
      T total = isFirst ? 0 : totals[i];
      carry(tile.sum(i), total);
      totals[i] = total;
    }
  }
  __device__ __forceinline__ void addTo(Tile& tile) const {
#pragma unroll
    for (int i = 0; i < Tile::kSums; ++i) tile.sum(i) = plus<T>(tile.sum(i), totals[i]);
  }
};

// Calls `step(k)` for each step from `begin` to `end`. A long sum goes block by block.
template <typename Limits, typename Tile, typename Depth, typename Step>
__device__ __forceinline__ void forEachStep(Tile& tile, Depth begin, Depth end, Step step) {
  constexpr int kMaxUnblocked = Limits::kMaxUnblocked * Tile::kBlockScale;
  constexpr int kBlock = Limits::kBlock * Tile::kBlockScale;
  const bool inBlocks = kIsFloat<typename Tile::Sum> && Limits::kMaxDepth > kMaxUnblocked &&
                        end - begin > kMaxUnblocked;
  TileTotals<Tile> totals;
#pragma unroll 1
  for (Depth k = begin;;) {
    const Depth stop = inBlocks && end - k > kBlock ? k + kBlock : end;
#pragma unroll 1
    for (; k < stop; k += Tile::kStep) step(k);
    if (!inBlocks || k >= end) break;
    totals.endBlock(tile, k == begin + kBlock);
  }
  if (inBlocks) totals.addTo(tile);
}

// While one step is multiplied, the next few are on their way into the other stages of shared
// memory. Rows and columns past the end repeat the last. Returns the memory for `finishTile`.
template <typename LeftAccess, int RightLanes, bool IsReread, typename Limits, typename Tile,
          typename Corner, typename Depth, typename Locate, typename Left, typename Right>
__device__ __forceinline__ Slab<Tile>& accumulateTile(Tile& tile, Corner corner, Depth begin,
                                                      Depth end, Locate locate, Left left,
                                                      Right right) {
  using LeftStored = typename decltype(left(locate(0), 0))::Stored;
  using LeftLoader = typename Choice<LeftAccess::kDownwards,
                                     ColumnLoader<typename Tile::Left, Tile::kThreads, LeftStored>,
                                     RowLoader<typename Tile::Left, Tile::kThreads, LeftStored,
                                               LeftAccess::kLanes, IsReread>>::Type;
  using RightLoader = ::RightLoader<typename Tile::Right, Tile::kThreads, RightLanes, Right>;
  // Factors that wait in registers can be only one step ahead, and leave no room for reading ahead.
  constexpr bool kIsAsync = LeftLoader::kIsAsync && RightLoader::kIsAsync;
  constexpr int kFitting = 48 * 1024 / sizeof(Stage<Tile>);
  constexpr int kSteps = (Limits::kMaxDepth - 1) / Tile::kStep + 1;
  constexpr int kStages = !kIsAsync || kSteps <= 1 ? 2 : kSteps == 2 || kFitting == 3 ? 3 : 4;
  constexpr bool kReadsAhead = kStages > 2;
  constexpr bool kHasWholeSteps = Limits::kMultiple % Tile::kStep == 0;
  auto& memory = shared<TileMemory<Tile, kStages>>();

  decltype(locate(0)) rows[LeftLoader::kRowsOfThread];
#pragma unroll
  for (int pass = 0; pass < LeftLoader::kRowsOfThread; ++pass) {
    rows[pass] = locate(corner.row + minimum(LeftLoader::row(pass), corner.rows - 1));
    rows[pass].first = pinned<LeftLoader::kIsAsync>(rows[pass].first);
  }

  LeftLoader leftLoader;
  RightLoader rightLoader(right, corner);
  const auto startLoading = [&](Stage<Tile>& to, Depth first) {
    if (first < end) {
      leftLoader.start(to.left, [&](int pass, int offset) {
        auto source = left(rows[pass], first + offset);
        source.isInside &= kHasWholeSteps || first + offset < end;
        return source;
      });
      rightLoader.template start<kHasWholeSteps>(to.right, first, end);
    }
    commitCopies();
  };
  const auto finishLoading = [&](Stage<Tile>& to, Depth first) {
    if (first >= end) return;
    leftLoader.finish(to.left);
    rightLoader.finish(to.right);
  };
  const auto awaitNextStage = [&] {
    waitForCopies<kStages - 2>();
    __syncthreads();
  };

#pragma unroll 1
  for (int i = 0; i < kStages - 1; ++i) {
    startLoading(memory.stages[i], begin + i * Tile::kStep);
    finishLoading(memory.stages[i], begin + i * Tile::kStep);
  }
  awaitNextStage();
  tile.template begin<kReadsAhead>(memory.stages[0]);
  int current = 0, spent = kStages - 1;
  forEachStep<Limits>(tile, begin, end, [&](Depth k) {
    const Depth ahead = k + (kStages - 1) * Tile::kStep;
    const int next = current == kStages - 1 ? 0 : current + 1;
    startLoading(memory.stages[spent], ahead);
    tile.template multiply<kReadsAhead>(memory.stages[current], memory.stages[next], [&] {
      finishLoading(memory.stages[spent], ahead);
      awaitNextStage();
    });
    spent = current;
    current = next;
  });
  return memory.slab;
}

// Where `parts` blocks have split the depth of the tile `number`, the last of them to finish adds
// their sums in order. It is true in that block. Only the first `Holders` threads have sums.
template <int Holders, typename Tile>
__device__ __forceinline__ bool joinParts(Tile& tile, Scratch* scratch, int number, int part,
                                          int parts) {
  if (parts == 1) return true;
  constexpr int kLanes = Tile::kSums < 4 ? 1 : 4, kVectors = Tile::kSums / kLanes;
  using Vector = Vec<typename Tile::Sum, kLanes>;
  Vector* const first = scratch->partials<Vector>() + number * parts * kVectors * Holders;
  const auto place = [&](int ofPart, int vector) {
    return first + (ofPart * kVectors + vector) * Holders + threadIdx.x;
  };
  const bool holds = threadIdx.x < Holders;
#pragma unroll
  for (int vector = 0; vector < kVectors; ++vector) {
    Vector sums;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      sums[lane] = tile.sum(vector * kLanes + lane);
      tile.sum(vector * kLanes + lane) = 0;
    }
    if (holds) writeVector(place(part, vector), sums);
  }
  if (!isLastToArrive(scratch, number, parts)) return false;
#pragma unroll 1
  for (int each = 0; holds && each < parts; ++each) {
#pragma unroll
    for (int vector = 0; vector < kVectors; ++vector) {
      const Vector sums = *place(each, vector);
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        auto& total = tile.sum(vector * kLanes + lane);
        total = plus(total, sums[lane]);
      }
    }
  }
  return true;
}

// ---- The epilogue

template <int Lanes, typename Tile, typename Corner, typename Finish>
__device__ __forceinline__ void finishAlongRows(Slab<Tile>& slab, Corner corner, Finish finish) {
  constexpr int kAcross = Tile::kColumns / Lanes, kInQuad = Lanes < 4 ? Lanes : 4;
  using Part = Vec<typename Tile::Sum, kInQuad>;
  const int column = threadIdx.x % kAcross * Lanes;
  if (column >= corner.columns) return;
  // Few large tiles fit a multiprocessor, so each thread must have several loads in flight.
#pragma unroll(Tile::kSums >= 64 ? 4 : 1)
  for (int row = threadIdx.x / kAcross; row < corner.rows; row += Tile::kThreads / kAcross) {
    Vec<typename Tile::Sum, Lanes> sums;
#pragma unroll
    for (int first = 0; first < Lanes; first += kInQuad) {
      const Part part = reinterpret_cast<Part&>(slab.quad(row, (column + first) / 4)[column % 4]);
#pragma unroll
      for (int lane = 0; lane < kInQuad; ++lane) sums[first + lane] = part[lane];
    }
    finish(corner.row + row, corner.column + column, sums);
  }
}

template <typename Tile, typename Corner, typename Finish>
__device__ __forceinline__ void finishDownwards(Slab<Tile>& slab, Corner corner, Finish finish) {
  constexpr int kRows = Slab<Tile>::kRows;
  const int row = threadIdx.x % kRows;
  if (row >= corner.rows) return;
#pragma unroll 1
  for (int first = threadIdx.x / kRows * 4; first < corner.columns;
       first += Tile::kThreads / kRows * 4) {
    auto quad = slab.quad(row, first / 4);
#pragma unroll 1
    for (int column = first; column < minimum(first + 4, corner.columns); ++column) {
      finish(corner.row + row, corner.column + column, Vec<typename Tile::Sum, 1>{quad[0]});
      quad = {quad[1], quad[2], quad[3], quad[0]};
    }
  }
}

template <typename ResultAccess, typename Tile, typename Corner, typename Finish>
__device__ __forceinline__ void finishTile(Tile& tile, Slab<Tile>& slab, Corner corner,
                                           Finish finish) {
  constexpr int kRows = Slab<Tile>::kRows, kSlabs = Slab<Tile>::kCount;
#pragma unroll 1
  for (int number = 0; number < kSlabs; ++number) {
    __syncthreads();
    // Registers can be indexed only by constants.
#pragma unroll
    for (int known = 0; known < kSlabs; ++known) {
      if (known == number) tile.putSums(slab, known);
    }
    __syncthreads();
    const Corner part = {corner.row + number * kRows, corner.column,
                         minimum(corner.rows - number * kRows, kRows), corner.columns};
    if constexpr (ResultAccess::kDownwards) {
      finishDownwards(slab, part, finish);
    } else {
      finishAlongRows<ResultAccess::kLanes>(slab, part, finish);
    }
  }
}
