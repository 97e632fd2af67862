// Debian's Kokkos runs on the host alone, so each of its kernels here calls a wrapper that offloads, as its OpenMP back end would.
#include "wrappers.h"
#include <Kokkos_Core.hpp>

int main(int argc, char **argv) {
  const Kokkos::ScopeGuard guard(argc, argv);
  const Kokkos::View<double *> x("x", 8), y("y", 8);
  double sum = 0;
  Kokkos::Profiling::pushRegion("solve");
  for (int step = 0; step < 3; step++) {
    // site: axpy
    Kokkos::parallel_for("axpy", 1, [=](int) { forall(100, [](int) {}); });
    Kokkos::parallel_reduce("dot", 1, [=](int, double &) { forall(200, [](int) {}); }, sum);
  }
  Kokkos::Profiling::popRegion();
  Kokkos::deep_copy(x, y);
}
