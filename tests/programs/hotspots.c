/* hotspots WHAT. By default, `between` has 70% of the CPU time that is work, and `beside` has 30% while a kernel runs. */
#define _GNU_SOURCE
#include <omp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>

static volatile double sink;
static volatile sig_atomic_t profiled, urgent;

static long cpu_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Is inlined into `beside`. */
static inline __attribute__((always_inline)) void churn(void) {
  /* site: churn */
  for (int i = 0; i < 20000; i++) sink = sink * 0.5 + 1;
}

__attribute__((noinline)) static void beside(long us) {
  for (const long end = cpu_us() + us; cpu_us() < end;) churn();
}

/* Spends most of its time in libc. */
__attribute__((noinline)) static void between(long us) {
  static char buffer[1 << 20];
  void *(*volatile fill)(void *, int, size_t) = memset;
  for (const long end = cpu_us() + us; cpu_us() < end;)
    /* site: between */
    for (int i = 0; i < 8; i++) fill(buffer, i, sizeof buffer);
}

static void *kernel(void *unused) {
  /* site: kernel */
#pragma omp target teams num_teams(1)
  {
  }
  return unused;
}

static void count(int signal) { *(signal == SIGPROF ? &profiled : &urgent) += 1; }

/* Its sleeps must not be cut short, its own timer must tick, and it must get none of our signals. */
static int mind_manners(void) {
  const struct itimerval period = {{0, 10000}, {0, 10000}};
  int failed = 0;
  for (int i = 0; i < 400; i++) {
    beside(1000);
    failed |= poll(NULL, 0, 1) != 0;
  }
  failed |= signal(SIGURG, count) != SIG_DFL || signal(SIGPROF, count) != SIG_DFL || setitimer(ITIMER_PROF, &period, NULL);
  between(400000);
  return failed || urgent || !profiled;
}

static void uneven(void) {
  /* site: uneven */
#pragma omp parallel num_threads(2)
  beside(omp_get_thread_num() == 1 ? 600000 : 10000);
}

static void locked(void) {
  /* site: locked */
#pragma omp parallel num_threads(2)
  for (int i = 0; i < 20; i++) {
#pragma omp barrier
    /* site: critical */
#pragma omp critical
    between(20000);
  }
}

int main(int argc, char **argv) {
  const char *what = argc > 1 ? argv[1] : "";
  if (!strcmp(what, "manners")) return mind_manners();
  if (!strcmp(what, "serial")) between(500000);
  if (!strcmp(what, "threads")) uneven(), locked();
  if (!strcmp(what, "fixed")) {
    const double start = omp_get_wtime();
    for (int i = 0; i < 10000; i++) churn();
    printf("%f\n", omp_get_wtime() - start);
  }
  for (int step = 0; step < 10 && !*what; step++) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, kernel, NULL)) return 1;
    beside(45000);
    pthread_join(thread, NULL);
    between(105000);
  }
  return 0;
}
