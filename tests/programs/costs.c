/* costs WHAT COUNT [THREADS]: does one thing COUNT times on each thread, and prints the nanoseconds of one.
   With $BATCHES it does so that often and prints the median, which leaves out when another thread had its core. */
#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static long count;
static uint64_t hsa_signal;
static int64_t (*load)(uint64_t);
static void (*step)(void);

static void kernel(void) {
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64)
  for (int i = 0; i < 64; i++) {
  }
}

static void copies(void) {
  double cells[64] = {0};
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(tofrom : cells)
  for (int i = 0; i < 64; i++) cells[i] += 1;
}

static void clocks(void) {
  struct timespec now;
  clock_gettime(CLOCK_BOOTTIME, &now);
  clock_gettime(CLOCK_BOOTTIME, &now);
}

static void call(void) { load(hsa_signal); }

static void masked(void) {
#pragma omp masked
  __asm__ volatile("");
}

/* Instructions are counted inside this function. */
__attribute__((noinline)) void *measured(void *unused) {
  for (long i = 0; i < count; i++) step();
  return unused;
}

static int open_hsa(void) {
  void *hsa = dlopen("libhsa-runtime64.so.1", RTLD_NOW);
  int (*init)(void) = (int (*)(void))dlsym(hsa, "hsa_init");
  int (*create)(int64_t, uint32_t, void *, uint64_t *) = (int (*)(int64_t, uint32_t, void *, uint64_t *))dlsym(hsa, "hsa_signal_create");
  load = (int64_t(*)(uint64_t))dlsym(hsa, "hsa_signal_load_relaxed");
  return !hsa || init() || create(1, 0, NULL, &hsa_signal);
}

static double timed(long others) {
  pthread_t threads[63];
  const double start = omp_get_wtime();
  for (long i = 0; i < others; i++)
    if (pthread_create(&threads[i], NULL, measured, NULL)) exit(1);
  measured(NULL);
  for (long i = 0; i < others; i++) pthread_join(threads[i], NULL);
  return count ? (omp_get_wtime() - start) * 1e9 / (double)count : 0;
}

static int ascending(const void *a, const void *b) { return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b); }

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*step)(void);
  } steps[] = {{"kernel", kernel}, {"copies", copies}, {"clocks", clocks}, {"call", call}, {"masked", masked}};
  for (int i = 0; i < 5 && argc > 2; i++) step = strcmp(argv[1], steps[i].name) ? step : steps[i].step;
  const long others = argc > 3 ? strtol(argv[3], NULL, 10) - 1 : 0;
  const char *const asked = getenv("BATCHES");
  const long batches = asked ? strtol(asked, NULL, 10) : 1;
  if (!step || others > 63 || batches < 1 || batches > 1000 || (step == call && open_hsa())) return 2;
  count = strtol(argv[2], NULL, 10);
  step();
  static double times[1000];
  for (long i = 0; i < batches; i++) times[i] = timed(others);
  qsort(times, batches, sizeof *times, ascending);
  printf("%.2f\n", times[batches / 2]);
  return 0;
}
