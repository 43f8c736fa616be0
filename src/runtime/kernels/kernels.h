/* Kernels whose algorithms are not loop nests. Each is in a file of its own, so that a program
 * links only those that its models call. Compiled objects name them, so none may ever change. */
#ifndef PIRC_KERNELS_H
#define PIRC_KERNELS_H

#include <pirc/runtime.h>
#include <string.h>

#pragma GCC visibility push(hidden)

static inline void* pirc_pointer_argument(const int64_t* arguments, int64_t index) {
  void* pointer;
  memcpy((void*)&pointer, &arguments[index], sizeof pointer);
  return pointer;
}

/* (int64 keys[tasks, length], int64 result[tasks, count], length, count): in each row, the
 * positions of the `count` least keys, in ascending order. Equal keys keep their order. */
pirc_status pirc_kernel_sort(const int64_t* arguments, int64_t begin, int64_t end);

/* (float boxes[tasks, length, 4], bool eligible[tasks, length], float settings[4],
 * int64 result[tasks, limit], length, limit): in each list, the positions of the first eligible
 * boxes whose intersection over union with no earlier kept one is past a threshold, and then -1.
 * The settings are the threshold; a factor that each kept box applies to it while it is past 0.5;
 * what to add to each side of a box; and the overlap of two boxes that touch but have no area. */
pirc_status pirc_kernel_suppress(const int64_t* arguments, int64_t begin, int64_t end);

/* (int64 seed[1], float64 result[count], count, single), as one task: random numbers, uniform from
 * 0 up to 1 or standard normal. If `single` is not 0, they are drawn as for float32. */
pirc_status pirc_kernel_uniform(const int64_t* arguments, int64_t begin, int64_t end);
pirc_status pirc_kernel_normal(const int64_t* arguments, int64_t begin, int64_t end);

/* (int64 generator[2], and the same again as the result), as one task: counts a draw. A generator
 * is a seed, and the number of draws so far. */
pirc_status pirc_kernel_next_draw(const int64_t* arguments, int64_t begin, int64_t end);

/* (int64 generator[2], int32 result[count], count), with a task for each four words: the random
 * bits of that draw. */
pirc_status pirc_kernel_philox(const int64_t* arguments, int64_t begin, int64_t end);

#pragma GCC visibility pop

#endif
