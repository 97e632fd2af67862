/* An array reduction, whose array has to go to the GPU and back at each call. */
enum { N = 1 << 20, CLASSES = 256 };

int main(void) {
  static int samples[N];
  double counts[CLASSES] = {0};
#pragma omp target data map(to : samples)
  for (int pass = 0; pass < 200; pass++) {
#pragma omp target teams distribute parallel for reduction(+ : counts[0 : CLASSES])
    for (int i = 0; i < N; i++) counts[samples[i] % CLASSES]++;
  }
  return 0;
}
