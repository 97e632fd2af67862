/* Two kernels on each GPU. The first GPU's are launched as on the default device. */
#include <omp.h>

int main(void) {
  static double a[4096];
  for (int i = 0; i < 2; i++) {
    /* site: default */
#pragma omp target map(tofrom : a)
    a[0] += 1;
    /* site: second */
#pragma omp target map(tofrom : a) device(1)
    a[1] += 1;
  }
  return omp_get_num_devices() < 2;
}
