// counted GPU: a kernel that copies an array, and one that does multiply-adds. Their bytes and operations are known.
#include <cstdio>
#include <cstdlib>
#include <omp.h>

// The arrays are far larger than any L2.
constexpr int LAUNCHES = 3, THREADS = 256, CELLS = 1 << 26, FMA_CELLS = 1 << 20, STEPS = 1000;

int main(int argc, char **argv) {
  if (argc < 2) return 2;
  const int gpu = static_cast<int>(std::strtol(argv[1], nullptr, 10));
  auto *source = static_cast<double *>(omp_target_alloc(CELLS * sizeof(double), gpu));
  auto *copy = static_cast<double *>(omp_target_alloc(CELLS * sizeof(double), gpu));
  if (source == nullptr || copy == nullptr) return 1;
  const double factor = 0.5 + argc / 100.0;
  for (int launch = 0; launch < LAUNCHES; launch++) {
    // site: copy
#pragma omp target teams distribute parallel for device(gpu) is_device_ptr(source, copy) num_teams(CELLS / THREADS / 8) thread_limit(THREADS)
    for (int i = 0; i < CELLS; i++) copy[i] = source[i];
    // site: fma
#pragma omp target teams distribute parallel for device(gpu) is_device_ptr(copy) num_teams(FMA_CELLS / THREADS) thread_limit(THREADS)
    for (int i = 0; i < FMA_CELLS; i++) {
      double value = i;
      for (int step = 0; step < STEPS; step++) value = __builtin_fma(value, factor, factor);
      copy[i] = value;
    }
  }
  omp_target_free(source, gpu);
  omp_target_free(copy, gpu);
  std::puts("done");
}
