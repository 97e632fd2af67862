// timed GPU [FILE]: long kernels, then short ones, on one GPU. FILE gets a line for each launch, with the host's
// CLOCK_BOOTTIME before and after it.
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <vector>

constexpr int LONG_LAUNCHES = 20, SHORT_LAUNCHES = 2000, CELLS = 1 << 17, TEAMS = 1 << 16, THREADS = 256;

static long long now() {
  timespec time{};
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void launch_long(int gpu, double *field) {
  // site: long
#pragma omp target teams distribute parallel for device(gpu) num_teams(TEAMS) thread_limit(THREADS)
  for (int i = 0; i < TEAMS * THREADS; i++) {
    double value = i;
    for (int step = 0; step < 2000; step++) value = value * 0.999 + step;
    if (i < CELLS || value < 0) field[i % CELLS] += value;
  }
}

static void launch_short(int gpu, double *field) {
  // site: short
#pragma omp target teams distribute parallel for device(gpu) num_teams(1) thread_limit(64)
  for (int i = 0; i < 64; i++) field[i] += 1;
}

int main(int argc, char **argv) {
  if (argc < 2) return 2;
  const int gpu = static_cast<int>(std::strtol(argv[1], nullptr, 10));
  std::vector<double> cells(CELLS, 1);
  std::vector<long long> times;
  double *field = cells.data();
  // site: region
#pragma omp target data device(gpu) map(tofrom : field[0 : CELLS])
  for (int launch = 0; launch < LONG_LAUNCHES + SHORT_LAUNCHES; launch++) {
    times.push_back(now());
    (launch < LONG_LAUNCHES ? launch_long : launch_short)(gpu, field);
    times.push_back(now());
  }
  double sum = 0;
  for (const double cell : cells) sum += cell;
  std::printf("%.17g\n", sum);

  if (argc < 3) return 0;
  std::FILE *file = std::fopen(argv[2], "w");
  if (file == nullptr) return 1;
  for (size_t at = 0; at < times.size(); at += 2) (void)std::fprintf(file, "%lld %lld\n", times[at], times[at + 1]);
  return std::fclose(file) == 0 ? 0 : 1;
}
