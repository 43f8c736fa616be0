/* Rings over MPI. Every call is a nonblocking one, so that every wait can time out. */
#define _GNU_SOURCE

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "../system.h"
#include "mpi_interface.h"
#include "rings.h"

/* Each send takes two requests. A receive or a collective takes the one after them. */
enum { MOST_SENDS = 32, MOST_REQUESTS = 2 * MOST_SENDS };

#define HANDLE_FIELD(name, symbol) void* name;
#define HANDLE_SYMBOL(name, symbol) #symbol "\0"
/* NOLINTBEGIN(readability-identifier-naming) */
typedef struct mpi_api {
  PIRC_MPI_FUNCTIONS(PIRC_FUNCTION_POINTER)
  PIRC_MPI_HANDLES(HANDLE_FIELD)
} mpi_api;
/* NOLINTEND(readability-identifier-naming) */

/* MPI has one state for the whole process, and so has this. */
static mpi_api mpi;
static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool has_failed;

/* MPI cannot take a request back, so after a failure this is left to it. */
typedef struct mailbox {
  pirc_note outgoing[MOST_SENDS + 1];
  pirc_note incoming[];
} mailbox;

typedef struct mpi_channel {
  pirc_channel base;
  mailbox* notes;
  void* sends[MOST_REQUESTS];
  int send_count; /* of requests */
} mpi_channel;

static pirc_status check_mpi(pirc_rings* rings, int result, const char* function) {
  if (result == 0) return PIRC_OK;
  char text[PIRC_MPI_MAX_ERROR_STRING] = "an unknown error";
  mpi.MPI_Error_string(result, text, &(int){0});
  return PIRC_RINGS_FAIL(rings, PIRC_PEER_ERROR, "%s failed: %s", function, text);
}
#define CALL_MPI(rings, function, ...) check_mpi(rings, mpi.function(__VA_ARGS__), #function)

typedef struct requests {
  void** items;
  int count;
} requests;

static pirc_status poll_requests(pirc_rings* rings, void* subject, bool* is_done) {
  const requests* it = subject;
  int flag = 0;
  const pirc_status status = CALL_MPI(rings, MPI_Testall, it->count, it->items, &flag, NULL);
  *is_done = flag != 0;
  return status;
}

static pirc_status await_requests(pirc_rings* rings, const pirc_channel* channel, requests awaited,
                                  pirc_pace pace) {
  const pirc_status status = pirc_await_ranks(rings, poll_requests, &awaited, pace);
  if (status == PIRC_TIMED_OUT) pirc_say_awaited(rings, channel);
  return status;
}

/* ---- Starting */

/* MPI_Finalize waits for all ranks. One that ends without it makes mpirun stop the others. */
static void finalize_at_exit(int exit_status, void* unused) {
  (void)unused;
  int is_over = 0;
  mpi.MPI_Finalized(&is_over);
  if (exit_status == 0 && !has_failed && !is_over) mpi.MPI_Finalize();
}

typedef struct mpi_start {
  char problem[300];
  int is_over;
} mpi_start;

static void start_aside(void* job) {
  mpi_start* start = job;
  pthread_mutex_lock(&starting);
  mpi_api loaded;
  const char* problem = pirc_load_library(
      PIRC_MPI_LIBRARY, PIRC_MPI_FUNCTIONS(PIRC_FUNCTION_NAME) PIRC_MPI_HANDLES(HANDLE_SYMBOL),
      &loaded);
  if (problem != NULL) {
    strncpy(start->problem, problem, sizeof start->problem - 1);
  } else {
    if (mpi.MPI_Initialized == NULL) mpi = loaded;
    int has_started = 0;
    mpi.MPI_Initialized(&has_started);
    mpi.MPI_Finalized(&start->is_over);
    if (!has_started) {
      mpi.MPI_Init_thread(NULL, NULL, PIRC_MPI_THREAD_MULTIPLE, &(int){0});
      on_exit(finalize_at_exit, NULL);
    }
  }
  pthread_mutex_unlock(&starting);
}

static pirc_status start_mpi(pirc_rings* rings) {
  mpi_start start = {0};
  const pirc_status status = pirc_work_aside(rings, start_aside, &start, sizeof start);
  if (status == PIRC_TIMED_OUT) pirc_say_awaited(rings, NULL);
  if (status != PIRC_OK) return status;
  if (start.problem[0] != '\0') {
    return PIRC_RINGS_FAIL(rings, PIRC_UNSUPPORTED,
                           "model \"%s\" needs Open MPI, which cannot be loaded: %s",
                           rings->host->model->name, start.problem);
  }
  if (!start.is_over) return PIRC_OK;
  return PIRC_RINGS_FAIL(rings, PIRC_INVALID_ARGUMENT, "MPI_Finalize has been called already");
}

static pirc_status allocate_for_mpi(pirc_rings* rings, size_t bytes, void** memory) {
  *memory = calloc(1, bytes);
  return *memory != NULL ? PIRC_OK : PIRC_RINGS_FAIL(rings, PIRC_OUT_OF_MEMORY, "out of memory");
}

pirc_status pirc_mpi_share(pirc_rings* rings, void* bytes, int count) {
  void* shared = NULL;
  void* request = NULL;
  pirc_status status = start_mpi(rings);
  if (status == PIRC_OK) status = allocate_for_mpi(rings, count, &shared);
  if (status != PIRC_OK) return status;
  memcpy(shared, bytes, count);
  status =
      CALL_MPI(rings, MPI_Ibcast, shared, count, mpi.MPI_UINT8_T, 0, mpi.MPI_COMM_WORLD, &request);
  if (status == PIRC_OK) {
    status = await_requests(rings, NULL, (requests){&request, 1}, PIRC_MAY_SLEEP);
  }
  if (status != PIRC_OK) {
    has_failed = true;
    return status;
  }
  memcpy(bytes, shared, count);
  free(shared);
  return PIRC_OK;
}

static pirc_status connect_mpi(pirc_rings* rings, const pirc_world* world, pirc_channel* channel) {
  const pirc_launcher* launcher = &rings->launcher;
  if (world->team != NULL || world->address != NULL) {
    return PIRC_RINGS_FAIL(
        rings, PIRC_INVALID_ARGUMENT,
        "a team or an address is for a GPU model; on the CPU, ranks meet by MPI");
  }
  pirc_status status = start_mpi(rings);
  if (status != PIRC_OK) return status;
  void* parent = world->communicator != NULL ? world->communicator : mpi.MPI_COMM_WORLD;
  status = CALL_MPI(rings, MPI_Comm_rank, parent, &channel->position);
  if (status == PIRC_OK) status = CALL_MPI(rings, MPI_Comm_size, parent, &channel->size);
  if (status != PIRC_OK) return status;
  if (world->communicator == NULL && world->size == 0 && launcher->kind == PIRC_PADDLE_LAUNCHER &&
      launcher->size != channel->size) {
    return PIRC_RINGS_FAIL(rings, PIRC_INVALID_ARGUMENT,
                           "Paddle's launcher has started %d ranks, but MPI sees %d; on the CPU, "
                           "start them with mpirun",
                           launcher->size, channel->size);
  }
  void* request = NULL;
  status = CALL_MPI(rings, MPI_Comm_idup, parent, &channel->communicator, &request);
  if (status != PIRC_OK) return status;
  return await_requests(rings, channel, (requests){&request, 1}, PIRC_MAY_SLEEP);
}

typedef struct mpi_split {
  void* parent;
  int color, key, result;
  void* part;
} mpi_split;

static void split_aside(void* job) {
  mpi_split* it = job;
  it->result = mpi.MPI_Comm_split(it->parent, it->color, it->key, &it->part);
}

static pirc_status split_mpi(pirc_rings* rings, int group, int position, void** communicator) {
  mpi_split job = {rings->world->communicator, group < 0 ? PIRC_MPI_UNDEFINED : group, position, 0,
                   NULL};
  const pirc_status status = pirc_work_aside(rings, split_aside, &job, sizeof job);
  if (status == PIRC_TIMED_OUT) pirc_say_awaited(rings, NULL);
  *communicator = job.part;
  return status == PIRC_OK ? check_mpi(rings, job.result, "MPI_Comm_split") : status;
}

static pirc_status open_mpi_channel(pirc_rings* rings, pirc_channel* channel) {
  const pirc_status status =
      CALL_MPI(rings, MPI_Comm_set_errhandler, channel->communicator, mpi.MPI_ERRORS_RETURN);
  if (status != PIRC_OK) return status;
  return allocate_for_mpi(rings, sizeof(mailbox) + channel->size * sizeof(pirc_note),
                          (void**)&((mpi_channel*)channel)->notes);
}

static void close_mpi_channel(pirc_rings* rings, pirc_channel* channel) {
  if (rings->is_broken) return;
  int is_over = 0;
  mpi.MPI_Finalized(&is_over);
  if (!is_over) mpi.MPI_Comm_free(&channel->communicator);
  free(((mpi_channel*)channel)->notes);
}

static void abort_mpi(pirc_rings* rings) {
  if (rings->channels != NULL && rings->channels->size != 0) has_failed = true;
}

/* ---- Running */

static pirc_status finish_sends(pirc_rings* rings, pirc_channel* base, const pirc_transfer* why) {
  (void)why;
  mpi_channel* channel = (mpi_channel*)base;
  const requests sends = {channel->sends, channel->send_count};
  channel->send_count = 0;
  if (sends.count == 0) return PIRC_OK;
  const pirc_status status = await_requests(rings, base, sends, PIRC_KEEP_POLLING);
  if (status == PIRC_TIMED_OUT) PIRC_HOST_SAY(rings->host, " for a peer to receive");
  return status;
}

static void say_silent_ranks(pirc_rings* rings, const mpi_channel* channel) {
  const char* lead = "; nothing came from rank";
  for (int i = 0; i < channel->base.size; ++i) {
    if (i == channel->base.position || channel->notes->incoming[i].format != 0) continue;
    PIRC_HOST_SAY(rings->host, "%s %d", lead, channel->base.ranks[i]);
    lead = ",";
  }
}

static pirc_status pass_mpi_notes(pirc_rings* rings, pirc_channel* base,
                                  const pirc_transfer* before, const pirc_note* mine,
                                  const pirc_note** theirs) {
  mpi_channel* channel = (mpi_channel*)base;
  const bool is_full = before->kind == PIRC_SEND && channel->send_count == MOST_REQUESTS;
  pirc_status status = is_full ? finish_sends(rings, base, before) : PIRC_OK;
  if (status != PIRC_OK) return status;
  pirc_note* outgoing = &channel->notes->outgoing[channel->send_count / 2];
  if (mine != NULL) *outgoing = *mine;
  if (before->kind == PIRC_SEND) {
    return CALL_MPI(rings, MPI_Isend, outgoing, PIRC_NOTE_BYTES, mpi.MPI_UINT8_T, before->argument,
                    0, base->communicator, &channel->sends[channel->send_count++]);
  }
  pirc_note* incoming = channel->notes->incoming;
  *theirs = incoming;
  for (int i = 0; i < base->size; ++i) incoming[i].format = 0;
  void* request = NULL;
  status = mine == NULL
               ? CALL_MPI(rings, MPI_Irecv, incoming, PIRC_NOTE_BYTES, mpi.MPI_UINT8_T,
                          before->argument, 0, base->communicator, &request)
               : CALL_MPI(rings, MPI_Iallgather, outgoing, PIRC_NOTE_BYTES, mpi.MPI_UINT8_T,
                          incoming, PIRC_NOTE_BYTES, mpi.MPI_UINT8_T, base->communicator, &request);
  if (status != PIRC_OK) return status;
  status = await_requests(rings, base, (requests){&request, 1}, PIRC_MAY_SLEEP);
  if (status != PIRC_TIMED_OUT) return status;
  if (mine != NULL) say_silent_ranks(rings, channel);
  if (mine == NULL)
    PIRC_HOST_SAY(rings->host, " for rank %d to send", base->ranks[before->argument]);
  return status;
}

/* The compiler leaves only the four widest types to reductions. */
static void* mpi_type_of(const pirc_transfer* transfer) {
  if (transfer->dtype == PIRC_FLOAT32) return mpi.MPI_FLOAT;
  if (transfer->dtype == PIRC_FLOAT64) return mpi.MPI_DOUBLE;
  switch (transfer->element_bytes) {
    case 1: return mpi.MPI_UINT8_T;
    case 2: return mpi.MPI_UINT16_T;
    case 4: return mpi.MPI_INT32_T;
    default: return mpi.MPI_INT64_T;
  }
}

static void* mpi_op_of(const pirc_transfer* transfer) {
  switch (transfer->reduction) {
    case PIRC_MAX: return mpi.MPI_MAX;
    case PIRC_MIN: return mpi.MPI_MIN;
    case PIRC_PRODUCT: return mpi.MPI_PROD;
    default: return mpi.MPI_SUM;
  }
}

/* The caller's buffers need not be aligned. */
#define DIVIDE_EACH(type, data, count, divisor)       \
  for (int64_t i = 0; i < (count); ++i) {             \
    type element;                                     \
    char* place = (char*)(data) + i * sizeof element; \
    memcpy(&element, place, sizeof element);          \
    element /= (type)(divisor);                       \
    memcpy(place, &element, sizeof element);          \
  }

static void divide_sums(const pirc_transfer* transfer, int divisor) {
  void* sums = transfer->to;
  const int64_t count = transfer->count;
  switch (transfer->dtype) {
    case PIRC_FLOAT32: DIVIDE_EACH(float, sums, count, divisor) break;
    case PIRC_FLOAT64: DIVIDE_EACH(double, sums, count, divisor) break;
    case PIRC_INT32: DIVIDE_EACH(int32_t, sums, count, divisor) break;
    default: DIVIDE_EACH(int64_t, sums, count, divisor) break;
  }
}

static pirc_status start_transfer(pirc_rings* rings, const pirc_channel* channel,
                                  const pirc_transfer* it, void** request) {
  void* type = mpi_type_of(it);
  void* op = mpi_op_of(it);
  void* ring = channel->communicator;
  const int count = (int)it->count;
  const int share = count / channel->size;
  const bool is_root = it->argument == channel->position;
  if (it->kind == (is_root ? PIRC_BROADCAST : PIRC_REDUCE)) {
    memcpy(it->to, it->from, it->count * it->element_bytes);
  }
  switch (it->kind) {
    case PIRC_ALL_REDUCE:
      return CALL_MPI(rings, MPI_Iallreduce, it->from, it->to, count, type, op, ring, request);
    case PIRC_ALL_GATHER:
      return CALL_MPI(rings, MPI_Iallgather, it->from, count, type, it->to, count, type, ring,
                      request);
    case PIRC_REDUCE_SCATTER:
      return CALL_MPI(rings, MPI_Ireduce_scatter_block, it->from, it->to, share, type, op, ring,
                      request);
    case PIRC_ALL_TO_ALL:
      return CALL_MPI(rings, MPI_Ialltoall, it->from, share, type, it->to, share, type, ring,
                      request);
    case PIRC_BROADCAST:
      return CALL_MPI(rings, MPI_Ibcast, it->to, count, type, it->argument, ring, request);
    case PIRC_REDUCE:
      return CALL_MPI(rings, MPI_Ireduce, it->from, is_root ? it->to : NULL, count, type, op,
                      it->argument, ring, request);
    case PIRC_SEND:
      return CALL_MPI(rings, MPI_Isend, it->from, count, type, it->argument, 0, ring, request);
    default: return CALL_MPI(rings, MPI_Irecv, it->to, count, type, it->argument, 0, ring, request);
  }
}

/* MPI moves data only while it is being called, so only a send gains by going on until a join. */
static pirc_status transfer_by_mpi(pirc_rings* rings, pirc_channel* base, const pirc_transfer* it) {
  mpi_channel* channel = (mpi_channel*)base;
  if (it->count == 0 && it->kind != PIRC_SEND && it->kind != PIRC_RECEIVE) return PIRC_OK;
  if (it->kind == PIRC_RECEIVE_SHAPE) {
    memcpy(it->to, channel->notes->incoming->intent.shape, it->count * it->element_bytes);
    return PIRC_OK;
  }
  if (it->count > INT_MAX) {
    return PIRC_RINGS_FAIL(rings, PIRC_INVALID_INPUT,
                           "the tensor has %" PRId64 " elements, but MPI takes at most %d",
                           it->count, INT_MAX);
  }
  if (it->kind == PIRC_SEND) {
    const pirc_status status =
        start_transfer(rings, base, it, &channel->sends[channel->send_count++]);
    return status == PIRC_OK && !it->on_own_stream ? finish_sends(rings, base, it) : status;
  }
  void* request = NULL;
  pirc_status status = start_transfer(rings, base, it, &request);
  if (status != PIRC_OK) return status;
  status = await_requests(rings, base, (requests){&request, 1}, PIRC_KEEP_POLLING);
  const bool has_sums = it->kind == PIRC_ALL_REDUCE || it->argument == base->position;
  if (status == PIRC_OK && it->reduction == PIRC_AVERAGE && has_sums) divide_sums(it, base->size);
  return status;
}

static const pirc_transport mpi_transport = {.channel_bytes = sizeof(mpi_channel),
                                             .connect = connect_mpi,
                                             .split = split_mpi,
                                             .open_channel = open_mpi_channel,
                                             .close_channel = close_mpi_channel,
                                             .pass_notes = pass_mpi_notes,
                                             .transfer = transfer_by_mpi,
                                             .join = finish_sends,
                                             .abort = abort_mpi};

static pirc_status open_mpi(const pirc_host* host, void* state) {
  return pirc_open_rings(state, host, &pirc_mpi_part, &mpi_transport);
}

static void close_mpi(void* state) { pirc_close_rings(state); }

const pirc_part pirc_mpi_part = {sizeof(pirc_rings), open_mpi, close_mpi, pirc_end_rings_run};
