/* mix STEPS: a solver's usual mix. Its interior is worked on with `nowait` while the halos are exchanged, and then come a
   kernel for the boundary and one for the residual. Rank 0 prints the nanoseconds of one step. */
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 64, INTERIOR_TEAMS = 750, RESIDUAL_TEAMS = 125, CELLS = INTERIOR_TEAMS * THREADS, HALO = 2048 };

static void step(double *field, double *halo, int next, int previous) {
#pragma omp target teams distribute parallel for num_teams(INTERIOR_TEAMS) thread_limit(THREADS) nowait
  for (int i = HALO; i < CELLS; i++) field[i] *= 0.5;
#pragma omp target update from(halo[0 : HALO])
  MPI_Sendrecv_replace(halo, HALO, MPI_DOUBLE, next, 0, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
#pragma omp target update to(halo[0 : HALO])
#pragma omp taskwait
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(THREADS)
  for (int i = 0; i < HALO; i++) field[i] += halo[i];
  double residual = 0;
#pragma omp target teams distribute parallel for num_teams(RESIDUAL_TEAMS) thread_limit(THREADS) map(tofrom : residual)
  for (int i = 0; i < CELLS; i++) {
    if (i == 0) residual = field[0];
  }
  MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  const long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  double *field = calloc(CELLS, sizeof *field);
  double *halo = calloc(HALO, sizeof *halo);
#pragma omp target enter data map(to : field[0 : CELLS], halo[0 : HALO])
  double start = 0;
  /* The first step starts the helper threads, and is not timed. */
  for (long number = 0; number <= steps; number++) {
    step(field, halo, (rank + 1) % size, (rank + size - 1) % size);
    if (number == 0) start = omp_get_wtime();
  }
  if (rank == 0) printf("%.0f\n", (omp_get_wtime() - start) * 1e9 / (double)steps);
  free(field);
  free(halo);
  return MPI_Finalize();
}
