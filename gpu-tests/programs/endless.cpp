// endless GPU [FILE]: steps on one GPU, until the current folder has a file `stop`. After its first step it makes a file
// `ready` with its pid. FILE gets the host's CLOCK_BOOTTIME after each step.
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <unistd.h>
#include <vector>

constexpr int CELLS = 1 << 12;
constexpr long long LONGEST_RUN_NS = 3600'000'000'000;

static long long now() {
  timespec time{};
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void step(int gpu, double *field) {
  // site: wide
#pragma omp target teams distribute parallel for device(gpu) num_teams(4) thread_limit(64)
  for (int i = 0; i < CELLS; i++) field[i] += 1;
  // site: narrow
#pragma omp target teams distribute parallel for device(gpu) num_teams(1) thread_limit(64)
  for (int i = 0; i < CELLS; i++) field[i] -= 1;
  // site: update
#pragma omp target update device(gpu) from(field[0 : CELLS])
}

static bool say_ready() {
  std::FILE *file = std::fopen("ready", "a");
  if (file == nullptr) return false;
  (void)std::fprintf(file, "%d\n", getpid());
  return std::fclose(file) == 0;
}

int main(int argc, char **argv) {
  if (argc < 2) return 2;
  const int gpu = static_cast<int>(std::strtol(argv[1], nullptr, 10));
  std::vector<double> cells(CELLS, 1);
  double *field = cells.data();
#pragma omp target enter data device(gpu) map(to : field[0 : CELLS])
  step(gpu, field);
  if (!say_ready()) return 1;
  std::FILE *times = argc > 2 ? std::fopen(argv[2], "w") : nullptr;
  const long long start = now();
  while (access("stop", F_OK) != 0 && now() - start < LONGEST_RUN_NS) {
    step(gpu, field);
    if (times != nullptr) (void)std::fprintf(times, "%lld\n", now());
  }
  double sum = 0;
  for (const double cell : cells) sum += cell;
  std::printf("%.17g\n", sum);
  return times != nullptr && std::fclose(times) != 0 ? 1 : 0;
}
