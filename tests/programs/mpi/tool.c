/* A user's own PMPI tool. */
#include <mpi.h>
#include <stdio.h>

int MPI_Waitall(int count, MPI_Request requests[], MPI_Status statuses[]) {
  const int result = PMPI_Waitall(count, requests, statuses);
  return puts("the tool saw it") < 0 ? MPI_ERR_OTHER : result;
}
