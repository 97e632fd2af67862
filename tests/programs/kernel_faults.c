/* Faults in kernels and between them, each with its corrected twin: kernel_faults CASE faulty|fixed
   It prints how many nanoseconds the case took. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROWS = 2000, COLUMNS = 500, N = ROWS * COLUMNS, STEPS = 10, LIVE = 96 };

static void full(double *a) {
  /* site: full */
#pragma omp target teams distribute parallel for
  for (int i = 0; i < N; i++) a[i] += 1;
}

static void launches(double *a, int fixed) {
  for (int row = 0; row < ROWS && !fixed; row++) {
    /* site: launches */
#pragma omp target teams distribute parallel for
    for (int i = 0; i < COLUMNS; i++) a[row * COLUMNS + i] += 1;
  }
  if (fixed) full(a);
}

static void short_loop(double *a, int fixed) {
  for (int step = 0; step < STEPS; step++) {
    if (fixed) {
#pragma omp target teams distribute parallel for collapse(2)
      for (int row = 0; row < ROWS; row++)
        for (int i = 0; i < COLUMNS; i++) a[row * COLUMNS + i] += 1;
    } else {
      /* The grid is large, and only the trip count tells. */
      /* site: short_loop */
#pragma omp target teams distribute parallel for num_teams(1000) thread_limit(256)
      for (int row = 0; row < ROWS; row++)
        for (int i = 0; i < COLUMNS; i++) a[row * COLUMNS + i] += 1;
    }
  }
}

static void large_teams(double *a, int fixed) {
  for (int step = 0; step < STEPS && !fixed; step++) {
    /* site: large_teams */
#pragma omp target teams distribute parallel for thread_limit(1024)
    for (int i = 0; i < 65536; i++) a[i] += 1;
  }
  for (int step = 0; step < STEPS && fixed; step++) {
#pragma omp target teams distribute parallel for thread_limit(256)
    for (int i = 0; i < 65536; i++) a[i] += 1;
  }
}

static void one_team(double *a, int fixed) {
  for (int step = 0; step < STEPS && !fixed; step++) {
    /* site: one_team */
#pragma omp target parallel for
    for (int i = 0; i < N; i++) a[i] += 1;
  }
  for (int step = 0; step < STEPS && fixed; step++) full(a);
}

#pragma omp declare target
static void in_parallel(double *row) {
#pragma omp parallel for
  for (int i = 0; i < COLUMNS; i++) row[i] += 1;
}
#pragma omp end declare target

static void no_parallel(double *a, int fixed) {
  for (int step = 0; step < STEPS && !fixed; step++) {
    /* site: no_parallel */
#pragma omp target teams distribute
    for (int i = 0; i < N; i++) a[i] += 1;
  }
  /* These have the same mode and the same grid, and use every thread. */
  for (int step = 0; step < STEPS && fixed; step++) {
#pragma omp target teams distribute
    for (int row = 0; row < ROWS; row++) {
#pragma omp parallel for
      for (int i = 0; i < COLUMNS; i++) a[row * COLUMNS + i] += 1;
    }
#pragma omp target teams distribute
    for (long row = 0; row < ROWS; row++) in_parallel(a + row * COLUMNS);
  }
}

static void serial_sum(double *a, int fixed) {
  double sum = 0;
  for (int step = 0; step < STEPS && !fixed; step++) {
    /* site: serial_sum */
#pragma omp target teams distribute reduction(+ : sum)
    for (int i = 0; i < N; i++) sum += a[i];
  }
  for (int step = 0; step < STEPS && fixed; step++) {
#pragma omp target teams distribute parallel for reduction(+ : sum)
    for (int i = 0; i < N; i++) sum += a[i];
  }
}

#pragma omp declare target
/* The optimizer cannot know that every thread may call through this. */
void (*volatile prepare)(double *row);
#pragma omp end declare target

static void generic(double *a, int fixed) {
  for (int step = 0; step < STEPS && !fixed; step++) {
    /* site: generic */
#pragma omp target teams distribute
    for (long row = 0; row < ROWS; row++) {
      if (prepare) prepare(a + row * COLUMNS);
#pragma omp parallel for
      for (int i = 0; i < COLUMNS; i++) a[row * COLUMNS + i] += 1;
    }
  }
  for (int step = 0; step < STEPS && fixed; step++) full(a);
}

/* Keeps LIVE numbers alive through a loop. */
#define MIX(a, at)                                                                       \
  double live[LIVE];                                                                     \
  _Pragma("unroll") for (int j = 0; j < LIVE; j++) live[j] = (a)[((at) + j) % N];        \
  for (int round = 0; round < (int)(a)[0]; round++) {                                    \
    _Pragma("unroll") for (int j = 0; j < LIVE; j++) live[j] *= live[(j + 1) % LIVE];    \
  }                                                                                      \
  _Pragma("unroll") for (int j = 0; j < LIVE; j++)(a)[at] += live[j];

static void spills(double *a, int fixed) {
  for (int step = 0; step < STEPS && !fixed; step++) {
    /* site: spills */
#pragma omp target teams distribute parallel for thread_limit(1024)
    for (int i = 0; i < N; i++) {
      MIX(a, i)
    }
  }
  for (int step = 0; step < STEPS && fixed; step++) full(a);
}

static void registers(double *a, int fixed) {
  for (int step = 0; step < STEPS && !fixed; step++) {
    /* site: registers */
#pragma omp target teams distribute parallel for thread_limit(256)
    for (int i = 0; i < N; i++) {
      MIX(a, i)
    }
  }
  for (int step = 0; step < STEPS && fixed; step++) full(a);
}

static void lds(double *a, int fixed) {
  for (int step = 0; step < STEPS; step++) {
    /* A variable of a team is in LDS. */
    if (fixed) {
#pragma omp target teams num_teams(ROWS) thread_limit(256)
      {
        double tile[256];
#pragma omp allocate(tile) allocator(omp_pteam_mem_alloc)
#pragma omp parallel for
        for (int i = 0; i < COLUMNS; i++) tile[(int)a[i]] = i;
        a[0] = tile[(int)a[0]];
      }
    }
    if (!fixed) {
      /* site: lds */
#pragma omp target teams num_teams(ROWS) thread_limit(256)
      {
        double tile[3000];
#pragma omp allocate(tile) allocator(omp_pteam_mem_alloc)
#pragma omp parallel for
        for (int i = 0; i < COLUMNS; i++) tile[(int)a[i]] = i;
        a[0] = tile[(int)a[0]];
      }
    }
  }
}

static void idle(double *a, int fixed) {
  for (int step = 0; step < STEPS; step++) {
    /* site: idle */
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) a[i] *= 2;
    if (!fixed) {
#pragma omp parallel num_threads(2)
      usleep(30000);
    }
    full(a);
  }
}

static void second_gpu(double *a, int fixed) {
  /* site: second_gpu */
#pragma omp target enter data map(alloc : a[0 : N]) device(1)
#pragma omp parallel for num_threads(2) if (fixed)
  for (int gpu = 0; gpu < 2; gpu++) {
    for (int step = 0; step < STEPS; step++) {
#pragma omp target teams distribute parallel for device(gpu)
      for (int i = 0; i < N; i++) a[i] += 1;
    }
  }
#pragma omp target exit data map(delete : a[0 : N]) device(1)
}

int main(int argc, char **argv) {
#define CASE(name) {#name, name}
  const struct {
    const char *name;
    void (*run)(double *, int);
  } cases[] = {CASE(launches), CASE(short_loop), CASE(one_team), CASE(no_parallel), CASE(serial_sum), CASE(generic),
               CASE(spills),   CASE(registers),  CASE(lds),      CASE(idle),        CASE(second_gpu), CASE(large_teams)};
  static double a[N];
  for (size_t i = 0; argc > 2 && i < sizeof cases / sizeof *cases; i++) {
    if (strcmp(argv[1], cases[i].name) != 0) continue;
#pragma omp target enter data map(alloc : a[0 : N])
    full(a);
    const double start = omp_get_wtime();
    cases[i].run(a, strcmp(argv[2], "fixed") == 0);
    printf("%.0f\n", (omp_get_wtime() - start) * 1e9);
    return 0;
  }
  return 2;
}
