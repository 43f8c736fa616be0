/* Hands NCCL's id from rank 0 to the others over TCP. A rank sends a greeting, and gets the id. It
 * tries until it has, since rank 0 may start later, or still be serving an earlier meeting. */
#define _GNU_SOURCE

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "nccl_rings.h"

/* Rank 0 hangs up on a connection that is silent for so long. A rank then tries again. */
enum { MEETING_FORMAT = 1, PATIENCE_MS = 1000, RETRY_MS = 20 };

typedef struct greeting {
  char magic[8];
  int32_t format, rank, size, reserved;
} greeting;

typedef struct meeting {
  const struct addrinfo* place;
  greeting own;
  pirc_nccl_id* id;
  /* Another rank's. */
  int connection; /* -1 between tries */
  bool has_greeted;
  size_t received;
  int error; /* of the last try */
  /* Rank 0's. */
  int listener;
  bool* is_served;
  int served;
} meeting;

static bool becomes_ready(int file, short event, int milliseconds) {
  return poll(&(struct pollfd){.fd = file, .events = event}, 1, milliseconds) == 1;
}

/* A new connection has room for what is sent here. */
static bool send_all(int file, const void* bytes, size_t count) {
  return send(file, bytes, count, MSG_NOSIGNAL) == (ssize_t)count;
}

static bool receive_more(int file, void* bytes, size_t count, size_t* received) {
  const ssize_t more = recv(file, (char*)bytes + *received, count - *received, 0);
  if (more == 0) errno = ECONNRESET;
  if (more > 0) *received += more;
  return more > 0;
}

static int open_socket(const meeting* it) {
  return socket(it->place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* False if this try has failed. A slow one is never given up: rank 0 answers a rank only once. */
static bool take_next_step(meeting* it) {
  if (it->connection < 0) {
    it->connection = open_socket(it);
    it->has_greeted = false;
    return it->connection >= 0 &&
           (connect(it->connection, it->place->ai_addr, it->place->ai_addrlen) == 0 ||
            errno == EINPROGRESS);
  }
  if (!becomes_ready(it->connection, it->has_greeted ? POLLIN : POLLOUT, RETRY_MS)) return true;
  if (!it->has_greeted) return it->has_greeted = send_all(it->connection, &it->own, sizeof it->own);
  if (!receive_more(it->connection, it->id, sizeof *it->id, &it->received)) return false;
  /* Where nothing listens at a local port, TCP may connect a socket to itself. */
  errno = ECONNREFUSED;
  return it->received != sizeof it->own || memcmp(it->id, &it->own, sizeof it->own) != 0;
}

static void hang_up(meeting* it) {
  if (it->connection >= 0) close(it->connection);
  it->connection = -1;
  it->received = 0;
}

static pirc_status poll_as_guest(pirc_rings* rings, void* subject, bool* is_done) {
  (void)rings;
  meeting* it = subject;
  if (!take_next_step(it)) {
    it->error = errno;
    hang_up(it);
    poll(NULL, 0, RETRY_MS);
  }
  *is_done = it->received == sizeof *it->id;
  return PIRC_OK;
}

static pirc_status attend_meeting(pirc_rings* rings, meeting* it, const char* address) {
  const pirc_status status = pirc_await_ranks(rings, poll_as_guest, it, PIRC_MAY_SLEEP);
  hang_up(it);
  if (status != PIRC_TIMED_OUT) return status;
  return PIRC_RINGS_FAIL(rings, status, " for rank 0 at %s: %s", address, strerror(it->error));
}

/* Whatever else connects is ignored. */
static pirc_status serve_guest(pirc_rings* rings, meeting* it, int file) {
  greeting guest;
  for (size_t received = 0; received < sizeof guest;) {
    if (!becomes_ready(file, POLLIN, PATIENCE_MS)) return PIRC_OK;
    if (!receive_more(file, &guest, sizeof guest, &received)) return PIRC_OK;
  }
  if (memcmp(guest.magic, it->own.magic, sizeof guest.magic) != 0) return PIRC_OK;
  if (guest.format != MEETING_FORMAT) {
    return PIRC_RINGS_FAIL(rings, PIRC_PEER_ERROR,
                           "a rank speaks format %d, and this one %d; compile all ranks with one "
                           "release of pirc",
                           guest.format, MEETING_FORMAT);
  }
  if (guest.size != it->own.size || guest.rank < 1 || guest.rank >= guest.size) {
    return PIRC_RINGS_FAIL(
        rings, PIRC_PEER_ERROR,
        "this is rank 0 of %d, but another process says that it is rank %d of %d", it->own.size,
        guest.rank, guest.size);
  }
  if (!it->is_served[guest.rank] && send_all(file, it->id, sizeof *it->id)) {
    it->is_served[guest.rank] = true;
    ++it->served;
  }
  return PIRC_OK;
}

static pirc_status poll_as_host(pirc_rings* rings, void* subject, bool* is_done) {
  meeting* it = subject;
  const int file = accept4(it->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (file < 0) return PIRC_OK;
  const pirc_status status = serve_guest(rings, it, file);
  close(file);
  *is_done = it->served == it->own.size - 1;
  return status;
}

static pirc_status host_meeting(pirc_rings* rings, meeting* it, const char* address) {
  it->is_served = calloc(it->own.size, sizeof *it->is_served);
  it->listener = open_socket(it);
  const bool listens =
      it->is_served != NULL && it->listener >= 0 &&
      setsockopt(it->listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
      bind(it->listener, it->place->ai_addr, it->place->ai_addrlen) == 0 &&
      listen(it->listener, SOMAXCONN) == 0;
  const pirc_status status =
      listens ? pirc_await_ranks(rings, poll_as_host, it, PIRC_MAY_SLEEP)
              : PIRC_RINGS_FAIL(rings, PIRC_SYSTEM_ERROR, "rank 0 cannot listen at %s: %s", address,
                                strerror(errno));
  if (listens && status == PIRC_TIMED_OUT) {
    int absent = 1;
    while (it->is_served[absent]) ++absent;
    PIRC_HOST_SAY(rings->host, " at %s for rank %d", address, absent);
  }
  if (it->listener >= 0) close(it->listener);
  free(it->is_served);
  return status;
}

static pirc_status resolve(pirc_rings* rings, const char* address, struct addrinfo** places) {
  char text[sizeof rings->launcher.address];
  const char* host = NULL;
  const bool fits = snprintf(text, sizeof text, "%s", address) < (int)sizeof text;
  if (!fits || pirc_split_endpoint(text, &host) < 1 || *host == '\0') {
    return PIRC_RINGS_FAIL(rings, PIRC_INVALID_ARGUMENT,
                           "the address of rank 0 is \"%s\", but must be HOST:PORT", address);
  }
  const size_t length = strlen(host);
  if (*host == '[' && host[length - 1] == ']') {
    text[length - 1] = '\0';
    ++host;
  }
  const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
  const int error = getaddrinfo(host, text + length + 1, &hints, places);
  if (error == 0) return PIRC_OK;
  return PIRC_RINGS_FAIL(rings, PIRC_INVALID_ARGUMENT, "cannot find rank 0's address, \"%s\": %s",
                         address, gai_strerror(error));
}

pirc_status pirc_nccl_meet(pirc_rings* rings, const char* address, int rank, int size,
                           pirc_nccl_id* id) {
  struct addrinfo* places = NULL;
  pirc_status status = resolve(rings, address, &places);
  if (status != PIRC_OK) return status;
  meeting it = {.place = places,
                .own = {"PIRCNCCL", MEETING_FORMAT, rank, size, 0},
                .id = id,
                .connection = -1,
                .error = ETIMEDOUT};
  status = (rank == 0 ? host_meeting : attend_meeting)(rings, &it, address);
  freeaddrinfo(places);
  return status;
}
