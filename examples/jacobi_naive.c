/* Solves Poisson's equation on a square by Jacobi iteration: jacobi [SIDE [SWEEPS]]
   It has a fault, which docs/tutorial.md finds and jacobi_tuned.c mends. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static double sweep(const double *u, double *next, const double *rhs, int side) {
  const int n = side * side;
  double change = 0;
#pragma omp target teams distribute parallel for collapse(2) reduction(+ : change) \
    map(to : u[0 : n], rhs[0 : n]) map(tofrom : next[0 : n])
  for (int row = 1; row < side - 1; row++) {
    for (int column = 1; column < side - 1; column++) {
      const int i = row * side + column;
      next[i] = 0.25 * (u[i - 1] + u[i + 1] + u[i - side] + u[i + side] - rhs[i]);
      change += (next[i] - u[i]) * (next[i] - u[i]);
    }
  }
  return change;
}

int main(int argc, char **argv) {
  const int side = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 512;
  const int sweeps = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 200;
  const int n = side * side;
  double *grids = side >= 3 && side <= 20000 ? calloc(3 * (size_t)n, sizeof(double)) : NULL;
  if (!grids) {
    puts("usage: jacobi [SIDE [SWEEPS]], with a side from 3 to 20000 that fits in memory");
    return 2;
  }
  double *u = grids, *next = u + n, *rhs = next + n;
  rhs[side / 2 * side + side / 2] = -1;

  double change = 0;
#pragma omp target data map(tofrom : u[0 : n], next[0 : n])
  for (int step = 0; step < sweeps; step++) {
    change = step % 2 ? sweep(next, u, rhs, side) : sweep(u, next, rhs, side);
  }
  printf("%d sweeps of %d x %d, last change %g\n", sweeps, side, side, sqrt(change));
  free(grids);
  return 0;
}
