// Adds two vectors on the GPU, with a parallel loop and a task on the host.
#include <cstdio>
#include <vector>

int main() {
  const int n = 1 << 16;
  std::vector<float> left(n), right(n), total(n);
  float *a = left.data(), *b = right.data(), *c = total.data();
#pragma omp parallel for num_threads(2)
  for (int i = 0; i < n; i++) a[i] = b[i] = static_cast<float>(i);
#pragma omp target teams distribute parallel for map(to : a[0 : n], b[0 : n]) map(from : c[0 : n])
  for (int i = 0; i < n; i++) c[i] = a[i] + b[i];
#pragma omp task
  std::printf("c[1] = %g\n", c[1]);
#pragma omp taskwait
}
