/* Three kernels with one directive, for edited copies to be compared with. On the simulator, a kernel's time follows its
   number of teams. */
enum { N = 1 << 20, STEPS = 8, TEAMS = 200, MIDDLE_TEAMS = 200 };

int main(void) {
  static double a[N], b[16];
#pragma omp target data map(alloc : a, b)
  for (int step = 0; step < STEPS; step++) {
#pragma omp target teams distribute parallel for num_teams(TEAMS)
    for (int i = 0; i < N; i++) a[i] += 1;
    /* more */
#pragma omp target teams distribute parallel for num_teams(MIDDLE_TEAMS)
    for (int i = 0; i < N; i++) a[i] *= 2;
#pragma omp target teams distribute parallel for num_teams(TEAMS)
    for (int i = 0; i < N; i++) a[i] -= 3;
  }
  return 0;
}
