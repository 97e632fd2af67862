// Needless copies, of which only some can be taken out of their directives: callers [RANK THAT NEEDS A COPY]
#include <cstdio>
#include <cstdlib>

constexpr int n = 1 << 18;
static double sum = 0;

static void consume(const double *x) {
#pragma omp target map(tofrom : sum) map(alloc : x[0 : n])
  sum += x[1];
}

static void send(double *x) {
  // site: shared
#pragma omp target update to(x[0 : n])
}

template <int Count> static void send_some(double *x) {
  // site: instances
#pragma omp target update to(x[0 : Count])
}

#define SEND_C _Pragma("omp target update to(c[0 : n])")

int main(int argc, char **argv) {
  static double a[n], b[n], c[n], d[n];
  const char *rank = std::getenv("SLURM_PROCID");
  const bool is_needed = argc > 1 && rank && rank[0] == argv[1][0];
  a[1] = b[1] = c[1] = d[1] = 1;
  // site: proved
#pragma omp target data map(to : a[0 : n], /* kept */ b[0 : n]) \
                        map(c[0 : n]) map(alloc : d[0 : n])
  {
    send(a);
    send_some<n / 2>(a);
    a[1] = 2;
    send(a);
    // site: macro
    SEND_C
    // site: ordered
#pragma omp target update to(c[0 : n]) depend(out : sum)
#pragma omp target update to(c[0 : n])
    // site: ranks
#pragma omp target update to(d[0 : n])
    if (is_needed) consume(d);
#pragma omp target update to(d[0 : n], b[0 : 1])
    consume(a), consume(b), consume(c), consume(d);
    send_some<n / 4>(a);
    consume(a);
  }
  std::printf("%g %g\n", sum, c[1]);
}
