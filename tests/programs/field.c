/* field SIZE: steps on data that stays on the GPU. With -DFETCHES, each step also copies it back. */
#include <stdlib.h>

int main(int argc, char **argv) {
  const long size = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
  float *field = calloc(size, sizeof *field);
#pragma omp target data map(to : field[0 : size])
  for (int step = 0; step < 10; step++) {
#pragma omp target teams distribute parallel for
    for (long i = 0; i < size; i++) field[i] *= 2;
#ifdef FETCHES
    /* site: fetch */
#pragma omp target update from(field[0 : size])
#endif
  }
  free(field);
}
