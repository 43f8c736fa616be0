/* Packed weights: this header, then the bytes that the generated code addresses.
 *
 * An object holds both, or the header alone if its weights are external. A weights file holds both.
 * All numbers are little-endian. */
#ifndef PIRC_WEIGHTS_H
#define PIRC_WEIGHTS_H

#include <pirc/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PIRC_WEIGHTS_MAGIC 0x5354475743524950 /* "PIRCWGTS" */
#define PIRC_WEIGHTS_FORMAT 1

typedef struct pirc_packed_weights {
  uint64_t magic;
  uint64_t format;
  uint64_t checksum; /* of all that follows, in a weights file; 0 in an object */
  uint64_t bytes;    /* after the header */
  /* The SHA-256 of the generated code. Weights fit exactly the code that they were packed with. */
  uint8_t code_hash[32];
  char model_hash[72];
  uint64_t is_external; /* 1 if the bytes do not follow */
  uint64_t reserved[14];
} pirc_packed_weights;

#define PIRC_CHECKSUM_LANES 4 /* independent, to hide the multiplier's latency */

/* The checksum of a weights file, as far as its first `bytes`. */
typedef struct pirc_checksum {
  uint64_t states[PIRC_CHECKSUM_LANES];
  uint64_t bytes;
} pirc_checksum;

#define PIRC_CHECKSUM_INIT {{1, 2, 3, 4}, offsetof(pirc_packed_weights, bytes)}

#pragma GCC visibility push(hidden)

/* What `checksum` must be in a weights file of `bytes`, which is no less than the header. */
uint64_t pirc_weights_checksum(const void* file, uint64_t bytes);
/* The same in parts. Each but the last is a multiple of the size of `states`. */
void pirc_checksum_add(pirc_checksum* sum, const void* part, uint64_t bytes);
uint64_t pirc_checksum_value(const pirc_checksum* sum);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
