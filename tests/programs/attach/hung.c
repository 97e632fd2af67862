/* Hangs in a kernel: on the simulator, so many teams take very long. */
#include "ready.h"

enum { CELLS = 1 << 18 };

__attribute__((noinline)) static void relax(double *field, int teams) {
  /* site: hang */
#pragma omp target teams distribute parallel for num_teams(teams)
  for (int i = 0; i < CELLS; i++) field[i] += 1;
}

int main(void) {
  double *field = calloc(CELLS, sizeof *field);
#pragma omp target enter data map(to : field[0 : CELLS])
  relax(field, 1);
  say_ready();
  /* site: call */
  relax(field, 60000);
  free(field);
}
