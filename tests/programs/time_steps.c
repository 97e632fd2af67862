/* time_steps STEPS FAULT: a time loop with an inner solver whose length varies, and output every 50 steps.
   FAULT is what goes wrong: `solver`, `kernel` or `host` in step 412 % STEPS, or `leak` or `slower` in each.
   On the simulator, a kernel's time follows its number of teams. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

/* The steps are marked only if something offers ROCTx, and the program is built with -DMARKED. */
#ifdef MARKED
__attribute__((weak)) int roctxRangePushA(const char *), roctxRangePop(void);
#define PUSH(name) (roctxRangePushA ? roctxRangePushA(name) : 0)
#define POP() (roctxRangePop ? roctxRangePop() : 0)
#else
#define PUSH(name)
#define POP()
#endif

enum { N = 1 << 23, LEAKED = 4096 };
static double u[N];

static long long now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void solve(int iterations) {
  PUSH("solve[0]");
  for (int iteration = 0; iteration < iterations; iteration++) {
    /* site: solve */
#pragma omp target teams distribute parallel for num_teams(1)
    for (int i = 0; i < N; i++) u[i] *= 0.5;
  }
  POP();
}

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  const int steps = (int)strtol(argv[1], NULL, 10);
  const char *fault = argv[2];
  int is_culprit = 1;
#ifdef WITH_MPI
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  is_culprit = rank == 1;
#endif
  PUSH("all");
#pragma omp target data map(alloc : u)
  for (int step = 0; step < steps; step++) {
    const char *now = is_culprit && step == 412 % steps ? fault : "";
    const long long began = now_ns();
    int teams = strcmp(now, "kernel") == 0 ? 30000 : 1;
    if (strcmp(fault, "slower") == 0) teams += 25 * step; // NOLINT(clang-analyzer-deadcode.DeadStores): the clause reads it
    PUSH("step");
    /* site: assemble */
#pragma omp target teams distribute parallel for num_teams(teams)
    for (int i = 0; i < N; i++) u[i] += 1;
    if (strcmp(now, "host") == 0) usleep(700000);
    solve(strcmp(now, "solver") == 0 ? 4000 : 3 + step * 7 % 6);
    if (strcmp(fault, "leak") == 0) {
      char *history = (char *)u + sizeof u;
      history += (size_t)step * LEAKED + (1 << 20); // NOLINT(clang-analyzer-deadcode.DeadStores): the clause reads it
      /* site: leak */
#pragma omp target enter data map(alloc : history[0 : LEAKED])
    }
    /* site: advance */
#pragma omp target teams distribute parallel for num_teams(1)
    for (int i = 0; i < N; i++) u[i] -= 1;
    if (step % 50 == 0) {
      /* site: output */
#pragma omp target update from(u[0 : 1024])
    }
#ifdef WITH_MPI
    MPI_Barrier(MPI_COMM_WORLD);
#endif
    POP();
    if (now[0]) printf("%lld\n", now_ns() - began);
  }
  PUSH("solve0");
  POP();
  POP();
#ifdef WITH_MPI
  MPI_Finalize();
#endif
  return 0;
}
