/* OpenMP on the host alone: host [SCENARIO] */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 4, TASKS = 5, ITERATIONS = 100 };

static int everything(void) {
  int sum = 0, locked = 0, chained = 0;
  omp_lock_t lock;
  omp_init_lock(&lock);
#pragma omp parallel num_threads(THREADS)
  {
#pragma omp for schedule(dynamic, 25) reduction(+ : sum)
    for (int i = 0; i < ITERATIONS; i++) sum += i;
#pragma omp single
    for (int i = 0; i < TASKS; i++) {
#pragma omp task depend(inout : chained) shared(chained)
      chained++;
    }
    omp_set_lock(&lock);
    locked++;
    omp_unset_lock(&lock);
#pragma omp barrier
  }
  omp_destroy_lock(&lock);
  return sum + locked + chained;
}

static void leave_from_a_loop(void) {
#pragma omp parallel for num_threads(THREADS)
  for (int i = 0; i < THREADS; i++)
    if (i == 0) exit(0);
}

int main(int argc, char **argv) {
  const char *scenario = argc > 1 ? argv[1] : "";
  printf("%d\n", everything());
#ifdef __clang__
#pragma omp error at(execution) severity(warning) message("it's <late>")
#endif
  if (!strcmp(scenario, "leave")) leave_from_a_loop();
  if (!strcmp(scenario, "finalize") && omp_pause_resource_all(omp_pause_hard) == 0) printf("%d\n", everything());
  return 0;
}
