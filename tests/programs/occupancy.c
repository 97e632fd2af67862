/* Kernels that differ in what limits their occupancy. */
#ifdef __AMDGCN__
#define USE(...) __asm__ volatile("" ::: __VA_ARGS__)
#else
#define USE(...)
#endif

#define PRAGMA(text) _Pragma(#text)
#define KERNEL(name, threads, doubles, ...)                                    \
  static void name(double *a) {                                                \
    PRAGMA(omp target teams num_teams(4000) thread_limit(threads) map(a[0:9])) { \
      double tile[doubles];                                                    \
      PRAGMA(omp allocate(tile) allocator(omp_pteam_mem_alloc))                \
      PRAGMA(omp parallel for) for (int i = 0; i < 9; i++) {                   \
        USE(__VA_ARGS__);                                                      \
        tile[(int)a[i]] = i;                                                   \
      }                                                                        \
      a[0] = tile[(int)a[0]];                                                  \
    }                                                                          \
  }

#include <omp.h>

KERNEL(plain, 256, 2, "v0")
KERNEL(vgpr_28, 256, 2, "v27")
KERNEL(vgpr_64, 256, 2, "v63")
KERNEL(vgpr_65, 256, 2, "v64")
KERNEL(vgpr_100, 256, 2, "v99")
KERNEL(vgpr_170, 256, 2, "v169")
KERNEL(vgpr_256, 256, 2, "v255")
KERNEL(agpr, 256, 2, "v69", "a99")
KERNEL(sgpr_80, 256, 2, "s79")
KERNEL(sgpr_100, 256, 2, "s99")
KERNEL(lds_9k, 256, 1100, "v0")
KERNEL(lds_24k, 256, 3000, "v0")
KERNEL(lds_60k, 256, 7500, "v0")
KERNEL(lds_one_wave, 64, 700, "v0")
KERNEL(two_waves, 128, 2, "v0")
KERNEL(large_team, 1024, 5000, "v0")

int main(void) {
  void (*const kernels[])(double *) = {plain, vgpr_28, vgpr_64,  vgpr_65, vgpr_100, vgpr_170, vgpr_256,     agpr,
                                       sgpr_80, sgpr_100, lds_9k, lds_24k, lds_60k, lds_one_wave, two_waves, large_team};
  double a[9] = {0};
  for (unsigned i = 0; i < sizeof kernels / sizeof *kernels; i++) kernels[i](a);
  return 0;
}
