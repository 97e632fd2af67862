/* Uses MPI if it is there, as some libraries do. It is not. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

__attribute__((weak)) int MPI_Barrier(void *world);

int main(void) {
#pragma omp target
  {
  }
  return MPI_Barrier || dlsym(RTLD_DEFAULT, "MPI_Init") || dlsym(RTLD_DEFAULT, "mpi_wait_");
}
