// Four threads take turns on every GPU, with blocking, nowait and scratch kernels, and copies of each kind.
// Each kernel has its own number of teams, so that its grid tells its line.
#include <cstdio>
#include <numeric>
#include <omp.h>
#include <vector>

constexpr int THREADS = 4, ROUNDS = 8, SMALL = 100, LARGE = 300000, PEER_SMALL = 4000, PEER_LARGE = 2 << 20;

static void copy_to_peer(int from, int to, int bytes) {
  void *source = omp_target_alloc(bytes, from), *destination = omp_target_alloc(bytes, to);
  // site: between
  omp_target_memcpy(destination, source, bytes, 0, 0, to, from);
  omp_target_free(source, from);
  omp_target_free(destination, to);
}

static double work(int gpu, int gpus) {
  std::vector<double> small_array(SMALL, 1), large_array(LARGE, 2), later_array(SMALL / 2, 3);
  double *small = small_array.data(), *large = large_array.data(), *later = later_array.data();
  // site: later
#pragma omp target teams distribute parallel for device(gpu) num_teams(3) thread_limit(64) nowait \
    map(tofrom : later[0 : SMALL / 2])
  for (int i = 0; i < LARGE; i++) {
    if (i < SMALL / 2) later[i] += 1;
  }
  // site: region
#pragma omp target data device(gpu) map(to : large[0 : LARGE]) map(alloc : small[0 : SMALL])
  {
    // site: update
#pragma omp target update device(gpu) to(small[0 : SMALL])
    // site: blocking
#pragma omp target teams distribute parallel for device(gpu) num_teams(5) thread_limit(64)
    for (int i = 0; i < LARGE; i++) large[i] += small[i % SMALL];
    // site: scratch
#pragma omp target teams distribute parallel for device(gpu) num_teams(7) thread_limit(64) \
    map(always, from : large[0 : LARGE])
    for (int i = 0; i < LARGE; i++) {
      volatile double table[16];
      for (int j = 0; j < 16; j++) table[j] = j;
      large[i] += table[static_cast<int>(large[i]) % 16];
    }
  }
  // site: few
  copy_to_peer(gpu, (gpu + 1) % gpus, PEER_SMALL);
  // site: many
  copy_to_peer(gpu, (gpu + 1) % gpus, PEER_LARGE);
#pragma omp taskwait
  return std::accumulate(large, large + LARGE, later[0]);
}

int main() {
  const int gpus = omp_get_num_devices();
  if (gpus == 0) return 1;
  double sum = 0;
#pragma omp parallel num_threads(THREADS) reduction(+ : sum)
  for (int round = 0; round < ROUNDS; round++) sum += work((omp_get_thread_num() + round) % gpus, gpus);
  std::printf("%.0f\n", sum);
}
