/* What the program that started this process has put in its environment. */
#ifndef PIRC_RINGS_LAUNCHER_H
#define PIRC_RINGS_LAUNCHER_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pirc_launcher {
  enum { PIRC_NO_LAUNCHER, PIRC_MPIRUN, PIRC_PADDLE_LAUNCHER } kind;
  /* Without a launcher, this is the only rank. */
  int rank, size;
  int local_rank;    /* among those on this machine */
  int device;        /* the GPU that is meant for it */
  char address[280]; /* rank 0's, or empty */
  char problem[200];
} pirc_launcher;

/* False, with a `problem`, if the variables make no sense. */
__attribute__((visibility("hidden"))) bool pirc_read_launcher(pirc_launcher* launcher);

#ifdef __cplusplus
}
#endif

#endif
