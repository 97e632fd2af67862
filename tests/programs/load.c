/* load DEVICE STEPS [brief]: a range with so many kernels on one device.
   Unless it is brief, a range follows in which the GPU idles for 1.2 s. */
#include "harm/roctx.h"
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  const int device = (int)strtol(argv[1], NULL, 10); // NOLINT(clang-analyzer-deadcode.DeadStores): the clause reads it
  roctxRangePushA("solve");
  for (long steps = strtol(argv[2], NULL, 10); steps > 0; steps--) {
    /* site: kernel */
#pragma omp target device(device)
    {
    }
  }
  roctxRangePop();
  if (argc > 3) return 0;
  roctxRangePushA("idle");
  usleep(1200000);
  roctxRangePop();
}
