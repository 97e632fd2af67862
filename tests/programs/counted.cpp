// counted SCENARIO [COUNT]: launches for hardware counters. A kernel's grid tells it apart on the simulator.
#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

constexpr int THREADS = 256, CELLS = 1 << 17;

template <int TEAMS> static void sweep(double *field) {
  // site: sweep
#pragma omp target teams distribute parallel for num_teams(TEAMS) thread_limit(THREADS)
  for (int i = 0; i < TEAMS * THREADS; i++) field[i % CELLS] += 1;
}

template <int... KERNELS> static void sweep_each(double *field, std::integer_sequence<int, KERNELS...> /*kernels*/) {
  (sweep<200 + KERNELS>(field), ...);
}

static void loop_of(double *field, int iterations) {
  // site: loop
#pragma omp target teams distribute parallel for num_teams(128) thread_limit(THREADS)
  for (int i = 0; i < iterations; i++) field[i % CELLS] += 1;
}

static void once(double *field) {
  // site: once
#pragma omp target teams distribute parallel for num_teams(129) thread_limit(THREADS)
  for (int i = 0; i < CELLS; i++) field[i] += 1;
}

static void faults(double *field) {
  // site: strided
#pragma omp target teams distribute parallel for num_teams(512) thread_limit(THREADS)
  for (int i = 0; i < CELLS; i++) field[i * 64 % CELLS] += 1;
  // site: divergent
#pragma omp target teams distribute parallel for num_teams(500) thread_limit(THREADS)
  for (int i = 0; i < CELLS; i++) field[i] += i % 8 == 0 ? 1 : 0;
  // site: conflicting
#pragma omp target teams distribute parallel for num_teams(490) thread_limit(THREADS)
  for (int i = 0; i < CELLS; i++) field[i] += 2;
  // site: dense
#pragma omp target teams distribute parallel for num_teams(480) thread_limit(THREADS)
  for (int i = 0; i < CELLS; i++) field[i] += 3;
}

int main(int argc, char **argv) {
  if (argc < 2) return 2;
  const std::string scenario = argv[1];
  const long count = argc > 2 ? std::strtol(argv[2], nullptr, 10) : 1;
  std::vector<double> cells(CELLS);
  double *field = cells.data();
#pragma omp target data map(to : field[0 : CELLS])
  {
    if (scenario == "seldom") once(field);
#pragma omp parallel for num_threads(4) if (scenario == "threads")
    for (long round = 0; round < count; round++) {
      if (scenario == "twenty" || scenario == "threads" || scenario == "exit") sweep_each(field, std::make_integer_sequence<int, 20>{});
      if (scenario == "seldom") loop_of(field, CELLS * (1 + static_cast<int>(round % 2)));
      if (scenario == "faults") faults(field);
    }
  }
  if (scenario == "exit") {
    static double last_cells[CELLS];
    std::atexit([] {
      for (int round = 0; round < 3; round++) once(last_cells);
    });
  }
  std::puts("done");
}
