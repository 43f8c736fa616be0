/* start_up INPUT OUTPUT SIZE...
 *
 * Runs a model of one input and one output on raw float32 files. Prints the monotonic clock's
 * seconds when it was ready for a first call, and then the whole process's peak resident bytes. */
#include <pirc/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { INPUT = 1, OUTPUT, FIRST_SIZE, CALLS = 3 };

const pirc_model* compiled_model(void);

static void need(int succeeded, const char* message) {
  if (succeeded) return;
  fprintf(stderr, "%s\n", message);
  exit(EXIT_FAILURE);
}

/* getrusage would count the process that this one was forked from. */
static long long peak_bytes(void) {
  static const char field[] = "VmHWM:";
  FILE* status = fopen("/proc/self/status", "r");
  need(status != NULL, "cannot read /proc/self/status");
  char line[BUFSIZ];
  do {
    need(fgets(line, sizeof line, status) != NULL, "the kernel reports no peak");
  } while (strncmp(line, field, strlen(field)) != 0);
  fclose(status);
  return strtoll(line + strlen(field), NULL, 10) * 1024;
}

int main(int argc, char** argv) {
  pirc_options options = PIRC_OPTIONS_INIT;
  options.threads = 1;
  pirc_context* context = NULL;
  const pirc_status created = pirc_context_create(compiled_model(), &options, &context);
  need(created == PIRC_OK, pirc_error(context));
  struct timespec ready;
  clock_gettime(CLOCK_MONOTONIC, &ready);

  pirc_tensor input = {.dtype = PIRC_FLOAT32, .rank = argc - FIRST_SIZE};
  for (int i = 0; i < input.rank; ++i) input.shape[i] = strtoll(argv[FIRST_SIZE + i], NULL, 10);
  input.bytes = pirc_tensor_bytes(&input);
  input.data = malloc(input.bytes);
  FILE* file = fopen(argv[INPUT], "rb");
  need(file != NULL && fread(input.data, 1, input.bytes, file) == input.bytes, "cannot read");
  fclose(file);

  pirc_tensor output;
  for (int call = 0; call < CALLS; ++call) {
    output = (pirc_tensor){0};
    const pirc_status status = pirc_run(context, &input, 1, &output, 1);
    need(status == PIRC_OK, pirc_error(context));
  }
  file = fopen(argv[OUTPUT], "wb");
  need(file != NULL && fwrite(output.data, 1, output.bytes, file) == output.bytes, "cannot write");
  fclose(file);
  printf("%lld.%09ld %lld\n", (long long)ready.tv_sec, ready.tv_nsec, peak_bytes());
  pirc_context_destroy(context);
  free(input.data);
}
