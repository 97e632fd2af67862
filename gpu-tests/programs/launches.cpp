// launches KERNELS UPDATES: back-to-back kernels, then small copies each way. Prints the nanoseconds of one launch.
#include <cstdio>
#include <cstdlib>
#include <omp.h>

static void launch(double *cells) {
  // site: kernel
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64)
  for (int i = 0; i < 64; i++) cells[i] += 1;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  const long kernels = std::strtol(argv[1], nullptr, 10), updates = std::strtol(argv[2], nullptr, 10);
  double cells[64] = {};
#pragma omp target data map(to : cells)
  {
    launch(cells);
    const double start = omp_get_wtime();
    for (long i = 1; i < kernels; i++) launch(cells);
    std::printf("%.1f\n", (omp_get_wtime() - start) * 1e9 / static_cast<double>(kernels - 1));
    for (long i = 0; i < updates; i++) {
#pragma omp target update to(cells)
#pragma omp target update from(cells)
    }
  }
}
