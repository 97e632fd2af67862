/* For GCC, with -fopenacc, or with -fopenmp for the same in OpenMP. */
enum { N = 1 << 16, STEPS = 10 };
static double a[N], b[N];

static void step(void) {
#ifdef _OPENACC
  /* site: step */
#pragma acc parallel loop present(a) copyin(b)
#else
  /* site: target */
#pragma omp target teams distribute parallel for map(to : b)
#endif
  for (int i = 0; i < N; i++) a[i] += b[i];
}

int main(void) {
  /* site: region */
#pragma acc data copy(a)
  {
    for (int i = 0; i < STEPS; i++) step();
    /* site: update */
#pragma acc update self(a[0 : 512])
  }
  /* site: enter */
#pragma acc enter data copyin(b)
  /* site: later */
#pragma acc kernels async(1)
  for (int i = 0; i < N; i++) b[i] = i;
#pragma acc wait
  /* site: exit */
#pragma acc exit data copyout(b)
  return 0;
}
