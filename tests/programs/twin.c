/* The twin of twin.f90. */
#include <stdlib.h>

enum { N = 100000 };
static double *rhs;

static void sweep(const double *u, double *v) {
  /* site: sweep */
#pragma omp target parallel for map(to : rhs[0 : N])
  for (int i = 1; i < N - 1; i++) v[i] = (u[i - 1] + u[i + 1] + rhs[i]) / 2;
}

int main(void) {
  static struct {
    double weights[5000];
  } grid;
  double *a = calloc(N, sizeof *a), *b = calloc(N, sizeof *b);
  rhs = calloc(N, sizeof *rhs);
  /* site: region */
#pragma omp target data map(tofrom : a[0 : N]) map(to : b[0 : N], grid.weights)
  {
    for (int step = 0; step < 100; step++) sweep(a, b);
    /* site: update */
#pragma omp target update from(a[0 : N])
  }
  free(a);
  free(b);
  return 0;
}
