// Prints the nanoseconds that one of a million HIP calls takes.
#include <chrono>
#include <cstdio>
#include <hip/hip_runtime.h>

int main() {
  constexpr int COUNT = 1000000;
  int gpu = 0;
  if (hipGetDevice(&gpu) != hipSuccess) return 1;
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < COUNT; call++)
    if (hipGetDevice(&gpu) != hipSuccess) return 1;
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  std::printf("%f\n", time.count() / COUNT);
}
