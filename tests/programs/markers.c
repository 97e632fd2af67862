/* Calls ROCTx in a library that it links to, or in the one that its argument names. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#ifdef LINKED
void roctxMarkA(const char *), roctxRangeStop(uint64_t);
int roctxRangePushA(const char *), roctxRangePop(void), roctxProfilerPause(uint64_t), roctxProfilerResume(uint64_t);
uint64_t roctxRangeStartA(const char *);
#define ROCTX(name, result, parameter) name
#else
#define ROCTX(name, result, parameter) ((result(*)(parameter))dlsym(library, #name))
#endif

static void launch(int times) {
  for (int i = 0; i < times; i++) {
#pragma omp target
    {
    }
  }
}

int main(int argc, char **argv) {
  void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  ROCTX(roctxMarkA, void, const char *)("=1+1, \"first\"");
  launch(1);
  printf("%d\n", ROCTX(roctxRangePushA, int, const char *)("outer"));
  const uint64_t crossing = ROCTX(roctxRangeStartA, uint64_t, const char *)("crossing");
  launch(2);
  printf("%d\n", ROCTX(roctxRangePop, int, void)());
  ROCTX(roctxRangeStop, void, uint64_t)(crossing);
  ROCTX(roctxProfilerPause, int, uint64_t)(0);
  launch(4);
  ROCTX(roctxProfilerResume, int, uint64_t)(0);
  ROCTX(roctxRangePushA, int, const char *)("left open");
  launch(8);
  usleep(1000);
  return library && dlsym(library, "roctxNameOsThread") != NULL;
}
