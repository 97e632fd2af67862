/* Launches many kernels, waits for a file named `go`, and then reaches constructs that it has not reached before. */
#include <unistd.h>

static double cells[64], table[4096];

int main(void) {
  /* site: region */
#pragma omp target data map(to : cells)
  {
#pragma omp parallel num_threads(1)
    for (int i = 0; i < 60000; i++) {
      /* site: early */
#pragma omp target
      cells[0] += 1;
    }
    for (int i = 0; i < 6000 && access("go", F_OK); i++) usleep(10000);
  }
  for (int i = 0; i < 10; i++) {
    /* site: late */
#pragma omp target map(to : table)
    table[0] += 1;
  }
  return 0;
}
