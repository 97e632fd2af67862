/* Adds an array up on the host, for a given CPU time. With -DSIMD, the sum may be vectorized. */

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CELLS = 4096, CALLS = 8 };

static float cells[CELLS];

__attribute__((noinline)) static float add_up(const float *values, int count) {
  float sum = 0;
#ifdef SIMD
#pragma omp simd reduction(+ : sum)
#endif
  /* site: sum */
  for (int index = 0; index < count; index++)
    sum += values[index];
  return sum;
}

static double cpu_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int count, char **words) {
  for (int call = 0; call < CALLS; call++) {
    /* site: region */
#pragma omp parallel num_threads(1)
    for (double end = cpu_seconds() + 0.05; cpu_seconds() < end;)
      for (int round = 0; round < 100; round++)
        cells[round] = add_up(cells, CELLS + 1 - count);
  }
  if (count > 1)
    for (int step = 0; step < 20; step++) {
      static char block[4 << 20];
#pragma omp target map(to : block)
      block[0]++;
    }
  printf("%s %g\n", words[0], cells[0]);
}
