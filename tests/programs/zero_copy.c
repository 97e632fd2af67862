/* zero_copy new|keep|mixed: a work array that is allocated at each step, once, or for every other step. */
#include <stdlib.h>

#ifdef UNIFIED
#pragma omp requires unified_shared_memory
#endif

/* glibc gives a block this large back to the kernel as it is freed. */
enum { N = 40 << 17, STEPS = 20 };

int main(int argc, char **argv) {
  const int period = argc < 2 || argv[1][0] == 'n' ? 1 : argv[1][0] == 'm' ? 2 : STEPS;
  double *work = NULL;
  for (int step = 0; step < STEPS; step++) {
    if (step % period == 0) {
      free(work);
      /* site: allocate */
      work = malloc(N * sizeof(double));
    }
    /* site: kernel */
#pragma omp target teams distribute parallel for map(tofrom : work[0 : N]) num_teams(1000)
    for (int i = 0; i < N; i++) work[i] = i;
  }
  free(work);
  return 0;
}
