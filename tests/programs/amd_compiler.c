/* Makes the calls that AMD's compiler puts around a team reduction, all at the directive's line.
 * -DMODE_SYMBOL=name -DMODE=number gives the kernel an execution mode in the way that compiler does.
 * -DBY_HAND puts the calls on lines of their own, as a user would. */
#include <omp.h>

enum { N = 1 << 20, TEAMS = 416 };

#ifdef MODE
#pragma omp begin declare target
__attribute__((used, retain, visibility("protected"))) const char MODE_SYMBOL = MODE;
#pragma omp end declare target
#endif

#define PREPARE                                                                                                        \
  const int gpu = omp_get_default_device(), zero = 0;                                                                  \
  double *partial_sums = omp_target_alloc(TEAMS * sizeof(double), gpu);                                                \
  int *teams_done = omp_target_alloc(sizeof(int), gpu);                                                                \
  omp_target_memcpy(teams_done, &zero, sizeof zero, 0, 0, gpu, omp_get_initial_device());
#define LAUNCH                                                                                                         \
  _Pragma("omp target teams distribute parallel for reduction(+ : total) is_device_ptr(partial_sums, teams_done)")     \
  for (int i = 0; i < N; i++) total += values[i];
#define CLEAN_UP                                                                                                       \
  omp_target_free(partial_sums, gpu);                                                                                  \
  omp_target_free(teams_done, gpu);

__attribute__((noinline)) static double sum(const double *values) {
  double total = 0;
#ifdef BY_HAND
  PREPARE
  LAUNCH
  CLEAN_UP
#else
  /* site: sum */
  PREPARE LAUNCH CLEAN_UP
#endif
  return total;
}

int main(void) {
  static double values[N];
#pragma omp target data map(to : values)
  for (int step = 0; step < 300; step++) sum(values);
  return 0;
}
