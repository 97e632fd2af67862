/* ranks [hang]: rank 1 has eight times the work of the others, or a kernel that does not end. On the simulator, a kernel's
   time follows its number of teams. */
#include <mpi.h>
#include <stdio.h>

enum { N = 1 << 20 };
static double a[N];

int main(int argc, char **argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#pragma omp target enter data map(alloc : a)
  for (int step = 0; step < 4; step++) {
    /* site: work */
#pragma omp target teams distribute parallel for num_teams(rank == 1 ? 1600 : 200)
    for (int i = 0; i < N; i++) a[i] += 1;
    MPI_Barrier(MPI_COMM_WORLD);
  }
  if (argc > 1 && rank == 1) {
    /* site: hang */
#pragma omp target teams distribute parallel for num_teams(2000000)
    for (int i = 0; i < N; i++) a[i] *= 2;
  }
  /* site: wait */
  MPI_Barrier(MPI_COMM_WORLD);
  printf("rank %d is done\n", rank);
  return MPI_Finalize();
}
