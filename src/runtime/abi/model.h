/* What the compiler writes into an object, and how that code and the runtime call each other.
 *
 * Objects outlive the compiler that made them, so these structs only grow, at their ends, and
 * `format` says how far. layout.def gives the place of every field. */
#ifndef PIRC_MODEL_H
#define PIRC_MODEL_H

#include <pirc/call.h>

#define PIRC_MODEL_MAGIC 0x4c444f4d43524950 /* "PIRCMODL" */
#define PIRC_MODEL_FORMAT 3
#define PIRC_OLDEST_MODEL_FORMAT 2

/* Computes the tasks from `begin` up to `end`, where begin < end. Tasks are independent, and no
 * result depends on how they are divided among calls. Neighbours share the most data.
 *
 * `scratch` is the model's `scratch_bytes`, aligned as the workspace is, for this call alone. A
 * kernel that needs none may lack the parameter. Those of format 2 take theirs from the stack. */
typedef pirc_status (*pirc_kernel)(const int64_t* arguments, int64_t begin, int64_t end,
                                   void* scratch);

typedef struct pirc_launch {
  pirc_kernel kernel;
  const int64_t* arguments;
  int64_t step;  /* an index into the model's `steps` */
  int64_t tasks; /* may be 0 */
  int64_t flops; /* of all tasks together */
  int64_t bytes; /* read and written, each counted once */
  /* On a GPU these replace `kernel`, and a task is a block of threads. */
  int64_t function; /* an index into the device code's, or for a call into the model's `sites` */
  int64_t threads;
  int64_t argument_count;
  /* From format 3 on, and on a CPU. If it is over 1, it divides `tasks`, and a call that starts
   * between its multiples repeats some of another's work. */
  int64_t grain;
} pirc_launch;

/* One run. The generated code returns the first status that is not PIRC_OK. */
typedef struct pirc_frame {
  int64_t* symbols; /* the run stores those that depend on data */
  void* const* inputs;
  void* const* outputs; /* NULL for one that needs `place_output` */
  void* workspace;
  pirc_status (*launch)(struct pirc_frame* frame, const pirc_launch* launch);
  /* Memory outside the workspace, aligned to `alignment` alone. What is still held when the run
   * ends is released by the runtime. A request for 0 bytes succeeds. */
  pirc_status (*acquire)(struct pirc_frame* frame, int64_t bytes, int64_t alignment, void** memory);
  void (*release)(struct pirc_frame* frame, void* memory);
  const void* weights; /* all the constants, aligned to PIRC_WEIGHTS_ALIGNMENT */
  /* Like `acquire` and `release`, but aligned as the workspace is, and from a pool that outlasts
   * the run. For sizes that depend on data. */
  pirc_status (*borrow)(struct pirc_frame* frame, int64_t bytes, void** memory);
  void (*give_back)(struct pirc_frame* frame, void* memory);
  /* Called once for each output to which `plan` gave a size of -1, with its whole shape. */
  pirc_status (*place_output)(struct pirc_frame* frame, int64_t index, const int64_t* shape,
                              void** memory);
  /* Describes a rule that broke during the run, or PIRC_PLAN_OVERFLOW, and gives the run's status.
   */
  pirc_status (*reject)(struct pirc_frame* frame, int64_t rule);
  /* On a GPU, where all the memory above is the device's: waits for it, and reads some. */
  pirc_status (*fetch)(struct pirc_frame* frame, void* to, const void* from, int64_t bytes);
  /* The arguments are the pointers of the site's tensors, and then all their sizes. */
  pirc_status (*call)(struct pirc_frame* frame, const pirc_launch* launch);
  /* Fails if the run is cancelled, as a launch does. A loop may iterate without any launch. */
  pirc_status (*check_cancelled)(struct pirc_frame* frame);

  /* From format 3 on. */
  void* locals;    /* the model's `local_bytes` */
  void* generator; /* see kernels.def */
  /* What each slot held when the run began. The run may change or hand over that memory once it
   * has claimed it, and it is then as if borrowed. */
  const pirc_tensor* state;
  void (*claim_state)(struct pirc_frame* frame, int64_t slot);
  /* Hands over memory that the run has acquired, borrowed or claimed, as the slot's next value.
   * Or, with the memory that the slot holds, says how far the run has extended a cache. */
  void (*write_state)(struct pirc_frame* frame, int64_t slot, void* memory, const int64_t* shape);
  void* scratch; /* on a GPU, the model's `scratch_bytes`; see device_scratch.h */
  /* A cache is `rows` rows, each with room for `capacity` steps of `step_bytes`. This moves the
   * first `used` steps of each to memory of the larger capacity, and replaces `*memory`. That
   * belongs to the slot, whose value stays the same, or is as if borrowed if `slot` is -1. */
  pirc_status (*grow)(struct pirc_frame* frame, int64_t slot, void** memory, int64_t rows,
                      int64_t step_bytes, int64_t used, int64_t capacity, int64_t larger);
  const int64_t* capacities; /* by slot, along its `growing_axis` */
} pirc_frame;

enum {
  PIRC_ISA_X86_64 = 1, /* SSE2 */
  PIRC_ISA_X86_64_V2 = 2,
  PIRC_ISA_X86_64_V3 = 3, /* AVX2 and FMA */
  PIRC_ISA_X86_64_V4 = 4, /* AVX-512 */
  PIRC_ISA_AARCH64 = 5    /* NEON */
};

/* A CPU reports its extensions in words of flags. On x86-64 they are registers of CPUID's leaf 7,
 * and on AArch64 the low halves of Linux's hardware capabilities. */
enum { PIRC_CPUID_7_0_ECX, PIRC_CPUID_7_0_EDX, PIRC_CPUID_7_1_EAX, PIRC_CPUID_7_1_EDX };
enum { PIRC_HWCAP, PIRC_HWCAP2 };
#define PIRC_EXTENSION(word, bit) (1 + 32 * (word) + (bit))

/* An `isa` is a row of fields. The lowest is a PIRC_ISA_*, and each further one that is not 0 is a
 * PIRC_EXTENSION that the code needs too. */
enum { PIRC_ISA_FIELD_BITS = 8, PIRC_MAX_EXTENSIONS = 7 };

typedef struct pirc_variant {
  int64_t isa;
  pirc_status (*run)(pirc_frame* frame);
} pirc_variant;

/* A named size. */
typedef struct pirc_symbol {
  const char* name;
  int64_t min;
  int64_t max;
} pirc_symbol;

/* A condition on the sizes. */
typedef struct pirc_rule {
  const char* text;   /* such as "H % 32 == 0" */
  const char* source; /* who needs it, such as "op 41 (matmul)" */
  int64_t symbol_count;
  const int64_t* symbols; /* those in `text`, as indices into the model's `symbols` */
} pirc_rule;

/* One kernel launch of a run, for profiles and messages. */
typedef struct pirc_step {
  const char* kind;   /* such as "depthwise 3x3" */
  const char* source; /* the user's ops in it */
} pirc_step;

/* The GPU's modules, each a cubin or else PTX, for one architecture. */
typedef struct pirc_device_image {
  int64_t architecture; /* 80 for compute capability 8.0 */
  int64_t is_ptx;
  const void* const* modules;
} pirc_device_image;

/* A kernel, whose parameters are a pointer to a byte that it sets if its data is at fault, and then
 * the launch's arguments. Or else a call of a library. */
typedef struct pirc_device_function {
  const char* name;
  int64_t module;
  const struct pirc_cuda_library* library;
} pirc_device_function;

typedef struct pirc_device_code {
  const struct pirc_backend* backend; /* see core/device.h */
  int64_t toolkit;                    /* 13000 for CUDA 13.0 */
  int64_t allows_tf32;
  int64_t module_count;
  int64_t image_count;
  const pirc_device_image* images; /* the oldest architecture first */
  int64_t function_count;
  const pirc_device_function* functions;
} pirc_device_code;

/* A step that calls out of the model's code. */
typedef struct pirc_site {
  int64_t step;
  pirc_callee function;
  const struct pirc_part* part; /* may be NULL; see parts.def */
  int64_t is_on_device;         /* else a GPU model gives it copies in host memory */
  int64_t operand_count;
  int64_t result_count;
  const pirc_tensor_info* tensors; /* the operands, and then the results */
  const pirc_attributes* attributes;
} pirc_site;

/* A value that lasts from run to run. */
typedef struct pirc_slot {
  pirc_tensor_info info;
  const int64_t* initial_shape; /* -1 for a size that `plan` takes from the inputs */
  int64_t initial_offset;       /* in bytes, among the weights */
  /* Unless NULL, the slot starts as zeros, and its sizes bind symbols as an input's do. */
  const int64_t* symbols;
  int64_t growing_axis; /* the one with spare capacity, or -1 */
} pirc_slot;

/* The value of a symbol that nothing has bound. */
#define PIRC_UNBOUND_SIZE INT64_MIN

enum { PIRC_PLAN_OK = -1, PIRC_PLAN_OVERFLOW = -2 };

struct pirc_model {
  int64_t magic;
  int64_t format;
  const char* name;
  const char* compiler_version;

  int64_t input_count;
  const pirc_tensor_info* inputs;
  /* For each input and axis whose size varies, the index of the symbol that it binds; else -1. A
   * symbol may stand on several axes, whose sizes must then be equal. */
  const int64_t* const* input_symbols;
  int64_t output_count;
  const pirc_tensor_info* outputs;
  int64_t symbol_count;
  const pirc_symbol* symbols;
  int64_t rule_count;
  const pirc_rule* rules;
  int64_t step_count;
  const pirc_step* steps;

  /* Takes the symbols that the inputs bind, each within its range, and computes the others. Returns
   * the index of the first broken rule, PIRC_PLAN_OVERFLOW if a size leaves int64, or PIRC_PLAN_OK
   * after writing the outputs' shapes (PIRC_MAX_RANK apart) and the size of the workspace. It
   * leaves the rules on data to the run, and writes -1 for a size that depends on data. */
  int64_t (*plan)(int64_t* symbols, int64_t* output_shapes, int64_t* workspace_bytes, void* locals);
  int64_t variant_count;
  const pirc_variant* variants; /* the best first */
  /* The symbol `NAME.weights`, which is defined when the objects are linked; see weights.h. */
  const struct pirc_packed_weights* weights;
  const pirc_device_code* device; /* NULL for the CPU */

  int64_t site_count;
  const pirc_site* sites;
  /* The first so many `rules` hold for every run; the others belong to a branch or loop. */
  int64_t program_rule_count;

  /* From format 3 on. */
  int64_t scratch_bytes; /* for each thread, or for the GPU */
  /* The variables of `plan` and `run`, which grow with the model, and so are not on the stack. */
  int64_t local_bytes;
  int64_t slot_count;
  const pirc_slot* slots;
  int64_t draws; /* whether a run uses the generator */
};

#endif
