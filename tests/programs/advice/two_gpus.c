// `a` goes from one GPU to the other through the host, and `table` never changes.
enum { N = 1 << 19 };
static double a[N], table[N];

static void step(int gpu) {
#pragma omp target teams distribute parallel for device(gpu) map(tofrom : a) map(to : table)
  for (int i = 0; i < N; i++) a[i] += table[i];
}

int main(void) {
  // site: steps
  for (int pass = 0; pass < 20; pass++) step(pass % 2);
}
