/* Thousands of nowait kernels, from two lines in turn. */
int main(void) {
  static int cells[4096];
#pragma omp target enter data map(alloc : cells)
#pragma omp parallel num_threads(2)
#pragma omp single
  for (int round = 0; round < 2000; round++) {
    /* site: first */
#pragma omp target teams distribute parallel for num_teams(2) thread_limit(64) nowait
    for (int i = 0; i < 2048; i++) cells[i]++;
    /* site: second */
#pragma omp target teams distribute parallel for num_teams(3) thread_limit(64) nowait
    for (int i = 2048; i < 4096; i++) cells[i]++;
  }
  return 0;
}
