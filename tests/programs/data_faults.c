/* Faults in moving data, each with its corrected twin: data_faults CASE faulty|fixed [STEPS]
   It prints how many nanoseconds the case took. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 1 << 19, PARTS = 256, PART = N / PARTS };
static int steps = 24;
static double *a, *b;

/* The first argument of each kernel is the array that it writes. */
static void step_present(double *a) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < N; i++) a[i] += 1;
}

static void duplicate(double *a, double *b, int fixed) {
#pragma omp target data map(alloc : a[0 : N])
#pragma omp target data map(to : b[0 : N]) if (fixed)
  for (int step = 0; step < steps; step++) {
    /* site: duplicate */
#pragma omp target teams distribute parallel for map(to : b[0 : N])
    for (int i = 0; i < N; i++) a[i] += b[i];
  }
}

/* Its twin sends new bytes each time. */
static void changing(double *a, double *b, int fixed) {
#pragma omp target data map(alloc : a[0 : N], b[0 : N])
  for (int step = 0; step < steps; step++) {
    b[N - 1] = fixed ? step : step % 2;
    /* site: changing */
#pragma omp target update to(b[0 : N])
    step_present(a);
  }
}

static void round_trip(double *a, double *b, int fixed) {
  (void)b;
#pragma omp target data map(tofrom : a[0 : N]) if (fixed)
  for (int step = 0; step < steps; step++) {
    /* site: round_trip */
#pragma omp target teams distribute parallel for map(tofrom : a[0 : N])
    for (int i = 0; i < N; i++) a[i] += 1;
  }
}

/* The host changes the array between the copies, so only a kernel that writes nothing makes them needless. */
static void host_and_device(double *a, double *b, int fixed) {
  (void)b, (void)fixed;
#pragma omp target data map(alloc : a[0 : N])
  for (int step = 0; step < steps; step++) {
    a[N - 1] = step;
    /* site: host_and_device */
#pragma omp target teams distribute parallel for map(always, tofrom : a[0 : N])
    for (int i = 0; i < N; i++) a[i] += 1;
  }
}

/* What comes back is small enough to be still on its way when the runtime says that it was copied. */
static void freed_at_once(double *a, double *b, int nowait) {
  (void)a, (void)b;
  enum { SOME = 100000 };
  for (int step = 0; step < steps; step++) {
    double *c = calloc(SOME, sizeof(double));
    c[1] = step;
    if (nowait) {
#pragma omp target teams distribute parallel for map(tofrom : c[0 : SOME]) nowait
      for (int i = 0; i < SOME; i++) c[i] += 1;
#pragma omp taskwait
    } else {
#pragma omp target teams distribute parallel for map(tofrom : c[0 : SOME])
      for (int i = 0; i < SOME; i++) c[i] += 1;
    }
    free(c);
  }
}

static void reallocation(double *a, double *b, int fixed) {
#pragma omp target data map(alloc : a[0 : N])
  for (int step = 0; step < steps; step++) {
    for (long i = 0; i < PARTS && (!fixed || step == 0); i++) {
      /* site: reallocation */
#pragma omp target enter data map(alloc : b[i * PART : PART])
    }
    step_present(a);
    for (long i = 0; i < PARTS && (!fixed || step == steps - 1); i++) {
#pragma omp target exit data map(release : b[i * PART : PART])
    }
  }
}

static void overwritten(double *a, double *b, int fixed) {
#pragma omp target data map(alloc : a[0 : N], b[0 : N])
  for (int step = 0; step < steps; step++) {
    b[0] = -step - 1;
    /* site: overwritten */
#pragma omp target update to(b[0 : N]) if (!fixed)
    b[0] = step;
#pragma omp target update to(b[0 : N])
    step_present(a);
  }
}

static void unread(double *a, double *b, int fixed) {
#pragma omp target data map(alloc : a[0 : N])
  step_present(a);
  /* site: unread */
#pragma omp target enter data map(to : b[0 : 8 * N]) if (!fixed)
#pragma omp target exit data map(delete : b[0 : 8 * N])
}

static double *volatile given;

/* MPI may read what no kernel does. */
static void address_taken(double *a, double *b, int by_routine) {
  (void)a;
  if (by_routine) {
#pragma omp target data map(to : b[0 : 8 * N])
    given = omp_get_mapped_ptr(b + 5, omp_get_default_device());
  }
  if (!by_routine) {
#pragma omp target data map(to : b[0 : 8 * N])
#pragma omp target data use_device_ptr(b)
    given = b;
  }
  if (!given || given == b || given == b + 5) exit(1);
}

static void pieces(double *a, double *b, int fixed) {
  const int count = 20 * steps;
#pragma omp target data map(alloc : a[0 : N], b[0 : N])
  {
    for (int i = 0; i < count && !fixed; i++) {
      /* site: pieces */
#pragma omp target update to(b[i : 1])
    }
#pragma omp target update to(b[0 : count]) if (fixed)
    step_present(a);
  }
}

struct field {
  double *values;
  int count;
};

/* Reductions, a flag and a pointer's attachment all make small copies at each step. */
static void blameless(double *a, double *b, int fixed) {
  (void)fixed;
  struct field f = {b, N};
  double sum = 0, bins[256] = {0};
  int found = 0;
#pragma omp target data map(alloc : a[0 : N], b[0 : N])
  for (int step = 0; step < 5 * steps; step++) {
    sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
    for (int i = 0; i < N; i++) sum += a[i];
#pragma omp target teams distribute parallel for reduction(+ : bins[0 : 256])
    for (int i = 0; i < N; i++) bins[i % 256] += a[i];
#pragma omp target teams distribute parallel for map(tofrom : found) map(to : f.values[0 : N])
    for (int i = 0; i < N; i++)
      if (f.values[i] < 0) found = 1;
  }
}

int main(int argc, char **argv) {
#define CASE(name) {#name, name}
  const struct {
    const char *name;
    void (*run)(double *, double *, int);
  } cases[] = {CASE(duplicate),   CASE(changing), CASE(round_trip),    CASE(host_and_device), CASE(freed_at_once), CASE(reallocation),
               CASE(overwritten), CASE(unread),   CASE(address_taken), CASE(pieces),          CASE(blameless)};
  if (argc > 3) steps = (int)strtol(argv[3], NULL, 10);
  a = calloc(9L * N, sizeof(double));
  b = a + N;
  for (long i = 0; i < 9L * N; i++) a[i] = (double)i;
  for (size_t i = 0; argc > 2 && i < sizeof cases / sizeof *cases; i++) {
    if (strcmp(argv[1], cases[i].name) != 0) continue;
    /* The device, its queue and its copy engines start here. */
    int ready = 0;
#pragma omp target teams distribute parallel for reduction(| : ready)
    for (int j = 0; j < N; j++) ready = 1;
    const double start = omp_get_wtime();
    cases[i].run(a, b, strcmp(argv[2], "fixed") == 0);
    printf("%.0f\n", (omp_get_wtime() - start) * 1e9);
    return 0;
  }
  return 2;
}
