/* Moves its data by OpenMP's routines alone. It sends a table that never changes, and allocates its scratch at each step. */
#include <omp.h>
#include <stdlib.h>

enum { N = 1 << 19, BYTES = N * sizeof(double), STEPS = 12 };

int main(void) {
  static double table[N], twin[N];
  const int host = omp_get_initial_device();
  /* site: alloc */
  double *d_table = omp_target_alloc(BYTES, 0);
  for (int step = 0; step < STEPS; step++) {
    /* site: scratch */
    double *scratch = omp_target_alloc(BYTES, 0);
    /* site: send */
    if (omp_target_memcpy(d_table, table, BYTES, 0, 0, 0, host)) return 1;
#pragma omp target teams distribute parallel for is_device_ptr(d_table, scratch)
    for (int i = 0; i < N; i++) scratch[i] = d_table[i];
    omp_target_free(scratch, 0);
  }
  const size_t volume[] = {3, 4}, corner[] = {0, 0}, shape[] = {8, 8};
  /* site: rectangle */
  if (omp_target_memcpy_rect(twin, d_table, 8, 2, volume, corner, corner, shape, shape, host, 0)) return 1;
  /* site: later */
  if (omp_target_memcpy_async(twin, d_table, 4096, 0, 0, host, 0, 0, NULL)) return 1;
#pragma omp taskwait
  /* site: associate */
  if (omp_target_associate_ptr(twin, d_table, BYTES, 0, 0) || omp_target_disassociate_ptr(twin, 0)) return 1;
  omp_target_free(d_table, 0);
  return 0;
}
