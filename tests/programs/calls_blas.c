/* Calls a HIP library between its target regions. */
#include <stddef.h>

int blas_scale(double *x, double factor);
int blas_get(double *host, size_t bytes);

enum { N = 1 << 20 };

int main(void) {
  static double x[N], result[N];
  int failed = 0;
#pragma omp target data map(to : x) use_device_addr(x)
  {
    for (int step = 0; step < 150; step++) {
      /* site: scale */
      failed |= blas_scale(x, 2);
    }
    /* site: get */
    failed |= blas_get(result, sizeof x);
  }
#pragma omp target teams distribute parallel for
  for (int i = 0; i < N; i++) result[i] = 0;
  return failed;
}
