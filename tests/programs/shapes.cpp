// The shapes that constructs take in C++.
#include <cstdio>
#include <omp.h>
#include <unistd.h>

namespace math {
template <class T> void scale(T *values, int n) {
  // site: template
#pragma omp target teams distribute parallel for map(tofrom : values[0 : n])
  for (int i = 0; i < n; i++) values[i] *= 2;
}
} // namespace math

struct Mesh {
  double *nodes;
  int count;
};

__attribute__((noinline)) static void attach(Mesh &mesh) {
  // site: enter
#pragma omp target enter data map(to : mesh, mesh.nodes[0 : 50])
}

__attribute__((noinline)) static void detach(Mesh &mesh) {
  // site: exit
#pragma omp target exit data map(from : mesh.nodes[0 : 50]) map(release : mesh)
}

struct Counter {
  int value;
  explicit Counter(int start) : value(start + omp_get_num_teams()) {}
};
#pragma omp begin declare target
static Counter counter(1);
#pragma omp end declare target

int main() {
  double wide[100] = {}, sum = 0;
  float narrow[100] = {};
  // site: region
#pragma omp target data map(to : wide)
  {
    usleep(300000);
    // site: reduction
#pragma omp target teams distribute parallel for reduction(+ : sum)
    for (int i = 0; i < 100; i++) sum += wide[i] + counter.value;
  }
  math::scale(wide, 100);
  math::scale(narrow, 100);
  math::scale(narrow, 100);
  Mesh mesh{wide, 50};
  attach(mesh);
  detach(mesh);
  std::puts("done");
}
