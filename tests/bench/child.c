/* The least that passes for agy, so that a benchmark measures the queue. It logs when it ran. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_REALTIME, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
  double start = now();
  char input[4096];
  if (argc > 1 && !strcmp(argv[1], "--version")) return puts("1.5.19") < 0;
  if (argc > 1 && !strcmp(argv[1], "--help"))
    return puts("--input-format\n--output-format\n--print-timeout\n--conversation\n--add-dir\n--model\n"
                "--settings\n--log-file\n--disable-slash-commands\n--agent") < 0;
  if (argc > 1 && strcmp(argv[1], "--input-format")) return puts("gemini-3.8-flash-medium\tFlash") < 0;

  while (read(0, input, sizeof input) > 0) {}
  printf("{\"event\":\"init\",\"conversation_id\":\"%08x-0000-4000-8000-%012lx\",\"init\":{\"agent\":\"agypool\"}}\n", getpid(), (long)(start * 1e3));
  fflush(stdout);
  usleep(1000 * atoi(getenv("AGY_SIM_MILLISECONDS")));
  const char *usage = "\"usage\":{\"input_tokens\":15000,\"output_tokens\":1,\"total_tokens\":15001}";
  printf("{\"event\":\"step_update\",\"step_update\":{\"step_index\":1,\"state\":\"DONE\","
         "\"step_type\":\"agent_response\",\"text_delta\":\"ok\",%s}}\n", usage);
  printf("{\"event\":\"result\",\"result\":{\"status\":\"SUCCESS\",\"response\":\"ok\",%s}}\n", usage);
  fflush(stdout);
  return dprintf(open(getenv("AGY_SIM_SPANS"), O_WRONLY | O_APPEND | O_CREAT, 0600), "%.6f %.6f\n", start, now()) < 0;
}
