/* A GPU-aware halo exchange between two ranks, with one halo mapped and one from `omp_target_alloc`. Rank 1 is late. */
#include <mpi.h>
#include <omp.h>
#include <unistd.h>

enum { N = 1 << 20, HALO = 1 << 17, STEPS = 10 };
static double u[N], in[HALO], edge[HALO];

int main(int argc, char **argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double *out = omp_target_alloc(sizeof edge, 0);
#pragma omp target data map(tofrom : u) map(alloc : in)
  for (int step = 0; step < STEPS; step++) {
#pragma omp target teams distribute parallel for is_device_ptr(out)
    for (int i = 0; i < N; i++) out[i % HALO] = u[i] += in[i % HALO];
    if (rank == 1) usleep(100000);
#pragma omp target data use_device_addr(in)
    {
      MPI_Request requests[2];
      MPI_Status statuses[2];
      MPI_Irecv(in, HALO, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &requests[0]);
      MPI_Isend(out, HALO, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &requests[1]);
      /* site: wait */
      MPI_Waitall(2, requests, statuses);
    }
  }
  /* No kernel reads this, but MPI does. */
  double *last = omp_target_alloc(sizeof edge, 0);
  omp_target_memcpy(last, edge, sizeof edge, 0, 0, 0, omp_get_initial_device());
  MPI_Bcast(last, HALO, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  omp_target_free(last, 0);
  return MPI_Finalize();
}
