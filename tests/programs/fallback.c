/* One target region, which an argument can send to the host: fallback [device|default|if] */
#include <omp.h>
#include <string.h>

enum { N = 100000 };

int main(int argc, char **argv) {
  static double a[N];
  const char *how = argc > 1 ? argv[1] : "";
  if (strcmp(how, "default") == 0) omp_set_default_device(omp_get_initial_device());
  const int device = strcmp(how, "device") == 0 ? omp_get_initial_device() : omp_get_default_device();
  for (int step = 0; step < 3; step++) {
    /* site: region */
#pragma omp target teams distribute parallel for map(tofrom : a) device(device) if (target : strcmp(how, "if") != 0)
    for (int i = 0; i < N; i++) a[i] += 1;
  }
  return device < 0;
}
