// Threads that compute one result together. Every thread of the block must make each call.
#pragma once

#include "elements.cuh"

constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = 0xffffffff;
constexpr int kMostThreads = 512;

template <typename T>
struct Partials {
  T ofThread[kMostThreads];
};

// Ends a block of a long sum: moves `partial` into `total`, and leaves in it what was rounded off.
template <typename T>
__device__ __forceinline__ void carry(T& partial, T& total) {
  const T before = total;
  total = plus(before, partial);
  const T lost = kIsFloat<T> ? before - total + partial : 0;
  partial = lost - lost == 0 ? lost : 0;  // nothing, beside a total that is not finite
}

// The total of the blocks before a thread's partial sum.
template <typename T, int Block>
struct BlockedSum {
  T total = 0;
  int left = Block;

  __device__ __forceinline__ void endIteration(T& partial) {
    if (--left > 0) return;
    carry(partial, total);
    left = Block;
  }
  __device__ __forceinline__ void addTo(T& partial) const { partial = plus(partial, total); }
};

template <typename T, int Lanes, int Block>
struct BlockedSum<Vec<T, Lanes>, Block> {
  BlockedSum<T, Block> ofLane[Lanes];

  __device__ __forceinline__ void endIteration(Vec<T, Lanes>& partials) {
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) ofLane[lane].endIteration(partials[lane]);
  }
  __device__ __forceinline__ void addTo(Vec<T, Lanes>& partials) const {
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) ofLane[lane].addTo(partials[lane]);
  }
};

// Shuffles move nothing narrower than an int.
template <typename T>
__device__ __forceinline__ T valueOfLane(T value, int lane) {
  return T(__shfl_sync(kWholeWarp, +value, lane));
}

// Gives each of `members` threads, which stand `spacing` apart, the total of their values. The
// spacing is a power of two up to a warp. All of them span a smaller one, or whole warps.
template <typename Combiner, typename T>
__device__ __forceinline__ T reduceTeam(T value, int spacing, int members) {
  const int span = spacing * members;
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    if (distance < spacing || distance >= span) continue;
    value = Combiner::of(value, T(__shfl_xor_sync(kWholeWarp, +value, distance)));
  }
  if (span <= kWarp) return value;

  T* partials = shared<Partials<T>>().ofThread;
  partials[threadIdx.x] = value;
  __syncthreads();
  const int first = threadIdx.x / span * span + threadIdx.x % spacing;
  value = partials[first];
  for (int next = kWarp; next < span; next += kWarp) {
    value = Combiner::of(value, partials[first + next]);
  }
  __syncthreads();
  return value;
}

template <typename Combiner, typename T, int Lanes>
__device__ __forceinline__ Vec<T, Lanes> reduceTeam(Vec<T, Lanes> values, int spacing,
                                                    int members) {
#pragma unroll
  for (int lane = 0; lane < Lanes; ++lane) {
    values[lane] = reduceTeam<Combiner>(values[lane], spacing, members);
  }
  return values;
}

// Gives `total` combined with the values of the block's threads up to this one, and then combines
// all their values into `total`.
template <typename Combiner, typename T>
__device__ __forceinline__ T scanBlock(T value, T& total) {
  const int lane = threadIdx.x % kWarp;
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const T earlier = valueOfLane(value, maximum(lane - distance, 0));
    if (lane >= distance) value = Combiner::of(earlier, value);
  }
  T* partials = shared<Partials<T>>().ofThread;
  partials[threadIdx.x] = value;
  __syncthreads();
  for (unsigned first = 0; first < blockDim.x; first += kWarp) {
    if (first + lane == threadIdx.x) value = Combiner::of(total, value);
    total = Combiner::of(total, partials[first + kWarp - 1]);
  }
  __syncthreads();
  return value;
}

// Runs `update(peers)` in one warp after another. `peers` are the lanes that share this one's
// place, so that colliding updates take effect in the order of the threads.
template <typename Update>
__device__ __forceinline__ void inTurns(const void* place, Update update) {
  const unsigned peers = __match_any_sync(kWholeWarp, reinterpret_cast<uint64_t>(place));
  for (unsigned warp = 0; warp < blockDim.x / kWarp; ++warp) {
    if (warp == threadIdx.x / kWarp) update(peers);
    __syncthreads();
  }
}

__device__ __forceinline__ bool isLastOf(unsigned peers) {
  return peers >> threadIdx.x % kWarp == 1;
}

// In these two, a thread with nothing to do has no place.
template <typename T>
__device__ __forceinline__ void overwriteInOrder(T* place, Computed<T> value) {
  inTurns(place, [&](unsigned peers) {
    if (place != nullptr && isLastOf(peers)) store(place, value);
  });
}

template <typename Combiner, typename T>
__device__ __forceinline__ void combineInOrder(T* place, Computed<T> value) {
  inTurns(place, [&](unsigned peers) {
    Computed<T> total = place != nullptr ? load(place) : value;
    for (int lane = 0; lane < kWarp; ++lane) {
      const Computed<T> term = valueOfLane(value, lane);
      if (peers >> lane & 1) total = Combiner::of(total, term);
    }
    __syncwarp();
    if (place != nullptr && isLastOf(peers)) store(place, total);
  });
}
