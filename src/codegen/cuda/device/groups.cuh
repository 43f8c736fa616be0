// A right factor in groups of 8-bit or 4-bit codes, as `prim.grouped_matmul` packs it, for tiles
// and for few rows. Both multiply the very floats that the codes stand for.
#pragma once

#include "tiles.cuh"

// ---- From codes to weights

// Blocks have one dimension, so this adds 0. The assembler would otherwise copy a constant into a
// register again for each permutation that takes it.
__device__ __forceinline__ uint32_t inRegister(uint32_t constant) { return constant + threadIdx.y; }

// Conversions from integers are slow, so an unsigned byte is moved into the mantissa of this float.
constexpr float kByteCarrier = 32768;
__device__ __forceinline__ float carriedByte(uint32_t bytes, int byte) {
  return bitCast<float>(
      __byte_perm(bytes, inRegister(bitCast<uint32_t>(kByteCarrier)), 0x7404 | byte << 4));
}

// A word holds four neighbours along the depth, for each of the `kRuns` equal parts of a group.
// `biased` gives one's level plus `kBias`.
struct ByteCodes {
  static constexpr int kRuns = 1;
  static constexpr float kBias = kByteCarrier + 128;

  __device__ __forceinline__ static float biased(uint32_t word, int, int k) {
    return carriedByte(word ^ 0x80808080, k);
  }
};

// The four words hold the 16 levels, each plus 64.
template <uint32_t A, uint32_t B, uint32_t C, uint32_t D>
struct NibbleCodes {
  static constexpr int kRuns = 2;
  static constexpr float kBias = kByteCarrier + 64;

  // A permutation looks up four codes among eight levels, and gives 0 for the other eight.
  __device__ __forceinline__ static float biased(uint32_t word, int run, int k) {
    const uint32_t codes = word >> k / 2 * 16;
    const uint32_t levels =
        permuteBytes(inRegister(A), B, codes) | permuteBytes(inRegister(C), D, codes ^ 0x8888);
    return carriedByte(levels, k % 2 * 2 + run);
  }
};

template <typename Codes, typename Scale, int Size, int Groups, int Panel>
struct GroupedFactor {
  static constexpr int kRuns = Codes::kRuns, kRun = Size / kRuns, kWordsInGroup = kRun / 4;
  const uint8_t* codes;
  const Scale* scales;

  // One word, and its scale, in each of some neighbouring columns.
  template <int Lanes>
  struct Packet {
    Vec<uint32_t, Lanes> codes;
    Packed<Scale, Lanes> scales;

    __device__ __forceinline__ Vec<float, Lanes> weights(int run, int k) const {
      const auto stored = bitCast<Vec<Scale, Lanes>>(scales);
      Vec<float, Lanes> result;
#pragma unroll
      for (int lane = 0; lane < Lanes; ++lane) {
        const float level = Codes::biased(codes[lane], run, k), scale = widen(stored[lane]);
        // The bias times a float16 is exact, so one instruction does both steps.
        result[lane] = kIsSame<Scale, Half> ? multiplyAdd(level, scale, -Codes::kBias * scale)
                                            : (level - Codes::kBias) * scale;
      }
      return result;
    }
  };

  // The factor that starts at this column.
  __device__ __forceinline__ GroupedFactor from(int64_t column) const {
    const int64_t first = column / Panel * Groups * Panel, lane = column % Panel;
    return {codes + 4 * (first * kWordsInGroup + lane), scales + first + lane};
  }

  // `further` is a constant number of words, which stay within the group.
  template <int Lanes>
  __device__ __forceinline__ Packet<Lanes> wordsAt(unsigned word, int further = 0) const {
    const uint8_t* first = codes + word * (4 * Panel);
    const Scale* scale = scales + word / kWordsInGroup * Panel;
    return {read(reinterpret_cast<const Vec<uint32_t, Lanes>*>(first + further * 4 * Panel)),
            read(reinterpret_cast<const Packed<Scale, Lanes>*>(scale))};
  }

  // The word that holds a depth, and the depth at which a run of a word starts.
  __device__ static unsigned wordOf(unsigned k) { return k / Size * kWordsInGroup + k % kRun / 4; }
  __device__ static int depthOf(unsigned word, int run) {
    return word / kWordsInGroup * Size + run * kRun + word % kWordsInGroup * 4;
  }
  // Those of the groups that start before a depth.
  __device__ static int wordsBefore(int k) { return (k + Size - 1) / Size * kWordsInGroup; }
};

// ---- Tiles

// A thread holds the codes of a few columns at four depths, and decodes them into shared memory.
template <typename Matrix, int Threads, int Lanes, typename Codes, typename Scale, int Size,
          int Groups, int Panel>
struct RightLoader<Matrix, Threads, Lanes, GroupedFactor<Codes, Scale, Size, Groups, Panel>> {
  using Factor = GroupedFactor<Codes, Scale, Size, Groups, Panel>;
  using Element = typename Matrix::Element;
  static constexpr bool kIsAsync = false;
  static constexpr int kLanes = Matrix::kRows * Matrix::kColumns >= 16 * Threads ? 4 : 2;
  static constexpr int kAcross = Matrix::kColumns / kLanes, kRowsInPass = Threads / kAcross * 4;
  static constexpr int kPasses = (Matrix::kRows + kRowsInPass - 1) / kRowsInPass;
  using Held = typename Factor::template Packet<kLanes>;

  const Factor columns;
  Held held[kPasses];
  // Of the step that is held.
  unsigned depth = 0;

  template <typename Corner>
  __device__ __forceinline__ RightLoader(Factor right, Corner corner)
      : columns(right.from(corner.column +
                           minimum(column(), (corner.columns - 1) / kLanes * kLanes))) {}

  template <bool HasWholeSteps>
  __device__ __forceinline__ void start(Matrix&, int first, int end) {
    if (isIdle()) return;
    depth = first + row();
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int k = depth + pass * kRowsInPass;
      held[pass] =
          HasWholeSteps || k < end ? columns.template wordsAt<kLanes>(Factor::wordOf(k)) : Held();
    }
  }

  __device__ __forceinline__ void finish(Matrix& to) {
    if (isIdle()) return;
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int run = (depth + pass * kRowsInPass) % Size / Factor::kRun;
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) held[pass].codes[lane] >>= 4 * run;
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        auto& vector = to.at(row(), pass * kRowsInPass + k, column() / Matrix::kInVector);
        reinterpret_cast<Packed<Element, kLanes>&>(vector[column() % Matrix::kInVector]) =
            convertFactors<Element, float, kLanes>(held[pass].weights(0, k));
      }
    }
  }

 private:
  __device__ static int row() { return threadIdx.x / kAcross * 4; }
  __device__ static int column() { return threadIdx.x % kAcross * kLanes; }
  __device__ static bool isIdle() { return kRowsInPass > Matrix::kRows && row() >= Matrix::kRows; }
};

// ---- Few rows

// A block takes all rows by one panel, so each code is read and decoded once. A thread takes four
// columns, and a few neighbouring words of a group at a time, which share their scales.
template <int Rows, int Columns, int Threads>
struct GroupedRowSums {
  using Sum = float;
  static constexpr int kThreads = Threads, kSums = 1;
  static_assert(Rows * Columns <= Threads);
  // Of the result with this thread's number, row by row.
  float total = 0;

  __device__ __forceinline__ float& sum(int) { return total; }

  // `LeftLanes` neighbours of the left factor are one load.
  template <int LeftLanes, typename Limits, typename Corner, typename Locate, typename Left,
            typename Right>
  __device__ __forceinline__ void accumulate(Corner corner, int begin, int end, Locate locate,
                                             Left left, Right right) {
    using Held = typename Right::template Packet<4>;
    constexpr int kMembers = Threads / kAcross, kInFlight = Rows == 1 ? 4 : 2;
    constexpr bool kHasWholeGroups = Limits::kMultiple % (Right::kRun * Right::kRuns) == 0;
    const Right columns = right.from(corner.column + threadIdx.x % kAcross * 4);
    decltype(locate(0)) rows[Rows];
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      rows[row] = locate(corner.row + minimum(row, corner.rows - 1));
    }

    Vec<float, 4> sums[Rows] = {};
    const auto multiply = [&](const Held& words, int run, int k, int further) {
      Vec<float, 4> weights[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) weights[i] = words.weights(run, i);
#pragma unroll
      for (int row = 0; row < Rows; ++row) {
        if (row > 0 && row >= corner.rows) break;
#pragma unroll
        for (int first = 0; first < 4; first += LeftLanes) {
          const auto factors = kHasWholeGroups || k + further + first < end
                                   ? load<LeftLanes>(left(rows[row], k + further + first).address)
                                   : Vec<float, LeftLanes>();
#pragma unroll
          for (int i = 0; i < 4 * LeftLanes; ++i) {
            float& partial = sums[row][i % 4];
            partial = multiplyAdd(factors[i / 4], weights[first + i / 4][i % 4], partial);
          }
        }
      }
    };

    const int stop = Right::wordsBefore(end);
#pragma unroll 1
    for (int word = Right::wordsBefore(begin) + threadIdx.x / kAcross * kInFlight; word < stop;
         word += kInFlight * kMembers) {
      // All loads are on their way before the first is needed.
      Held words[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) words[i] = columns.template wordsAt<4>(word, i);
#pragma unroll
      for (int i = 0; i < kInFlight * Right::kRuns; ++i) {
        const int next = i / Right::kRuns, run = i % Right::kRuns;
        multiply(words[next], run, Right::depthOf(word, run), 4 * next);
      }
    }
    addMembers(sums, corner.rows);
  }

  template <typename Corner, typename Finish>
  __device__ __forceinline__ void finish(Corner corner, Finish finishSums) {
    const int row = threadIdx.x / Columns, column = threadIdx.x % Columns;
    if (row >= corner.rows || column >= corner.columns) return;
    finishSums(corner.row + row, corner.column + column, Vec<float, 1>{total});
  }

 private:
  static constexpr int kAcross = Columns / 4;

  // The members within a warp are added by shuffles, and the warps through shared memory.
  __device__ __forceinline__ void addMembers(const Vec<float, 4> (&sums)[Rows], int rows) {
    struct Partials {
      Vec<float, 4> ofWarp[Threads / kWarp][Rows * kAcross];
    };
    auto& partials = shared<Partials>().ofWarp;
    const int lane = threadIdx.x % kWarp;
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      if (row > 0 && row >= rows) break;
      const auto ofWarp = reduceGroup<::Sum<float>>(sums[row], kAcross, kWarp / kAcross);
      if (lane < kAcross) partials[threadIdx.x / kWarp][row * kAcross + lane] = ofWarp;
    }
    __syncthreads();
    if (threadIdx.x >= rows * Columns) return;
#pragma unroll
    for (int warp = 0; warp < Threads / kWarp; ++warp) {
      total = plus(total, partials[warp][threadIdx.x / 4][threadIdx.x % 4]);
    }
  }
};
