/* Greedy non-maximum suppression: whether a box stays depends on all the decisions before it. */
#include <stdbool.h>

#include "kernels.h"

typedef struct {
  float left, top, right, bottom;
} box;

typedef struct {
  float threshold, decay, pixel, overlap_of_points;
} settings;

static float least(float a, float b) { return b < a ? b : a; }
static float greatest(float a, float b) { return a < b ? b : a; }

static float area_of(box b, float pixel) {
  if (b.right < b.left || b.bottom < b.top) return 0;
  return (b.right - b.left + pixel) * (b.bottom - b.top + pixel);
}

static float overlap_of(box a, box b, const settings* how) {
  if (b.left > a.right || b.right < a.left || b.top > a.bottom || b.bottom < a.top) return 0;
  const box both = {greatest(a.left, b.left), greatest(a.top, b.top), least(a.right, b.right),
                    least(a.bottom, b.bottom)};
  const float shared = area_of(both, how->pixel);
  const float covered = area_of(a, how->pixel) + area_of(b, how->pixel) - shared;
  return covered == 0 ? how->overlap_of_points : shared / covered;
}

static void suppress_list(const box* boxes, const bool* eligible, int64_t length,
                          const settings* how, int64_t* kept, int64_t limit) {
  float threshold = how->threshold;
  int64_t count = 0;
  for (int64_t i = 0; i < length && count < limit; ++i) {
    if (!eligible[i]) continue;
    int64_t clear = 0;
    while (clear < count && overlap_of(boxes[i], boxes[kept[clear]], how) <= threshold) ++clear;
    if (clear < count) continue;
    kept[count++] = i;
    if (how->decay < 1 && threshold > 0.5F) threshold *= how->decay;
  }
  while (count < limit) kept[count++] = -1;
}

pirc_status pirc_kernel_suppress(const int64_t* arguments, int64_t begin, int64_t end) {
  const box* boxes = pirc_pointer_argument(arguments, 0);
  const bool* eligible = pirc_pointer_argument(arguments, 1);
  const settings* how = pirc_pointer_argument(arguments, 2);
  int64_t* kept = pirc_pointer_argument(arguments, 3);
  const int64_t length = arguments[4];
  const int64_t limit = arguments[5];
  for (int64_t list = begin; list < end && limit > 0; ++list) {
    suppress_list(boxes + list * length, eligible + list * length, length, how, kept + list * limit,
                  limit);
  }
  return PIRC_OK;
}
