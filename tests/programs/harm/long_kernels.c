/* long_kernels pause|die: kernels that take long on the simulator, each after a short copy.
     pause: two of them run while recording is on, and a sleep between them while it is off
     die:   the process is killed while the first one runs */
#include "roctx.h"
#include <string.h>
#include <unistd.h>

static int cells[1024];

static void launch(void) {
  /* site: kernel */
#pragma omp target teams num_teams(1) thread_limit(64) map(tofrom : cells)
  cells[0]++;
}

int main(int argc, char **argv) {
  if (argc > 1 && !strcmp(argv[1], "die")) alarm(2);
  launch();
  roctxProfilerPause(0);
  sleep(1);
  roctxProfilerResume(0);
  launch();
}
