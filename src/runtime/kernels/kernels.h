/* Kernels whose algorithms are not loop nests. Each is in a file of its own, so that a program
 * links only those that its models call. Compiled objects name them, so none may ever change. */
#ifndef PIRC_KERNELS_H
#define PIRC_KERNELS_H

#include <pirc/runtime.h>
#include <string.h>

#pragma GCC visibility push(hidden)

static inline void* pirc_pointer_argument(const int64_t* arguments, int index) {
  void* pointer;
  memcpy((void*)&pointer, &arguments[index], sizeof pointer);
  return pointer;
}

/* (int64 keys[tasks, length], int64 result[tasks, count], length, count): in each row, the
 * positions of the `count` least keys, in ascending order. Equal keys keep their order. */
pirc_status pirc_kernel_sort(const int64_t* arguments, int64_t begin, int64_t end);

#pragma GCC visibility pop

#endif
