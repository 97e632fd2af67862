/* Structures with pointers in them. The argument chooses how they are mapped. */
#include <stdlib.h>
#include <string.h>

enum { N = 1 << 17, LINES = 300, LENGTH = 4096 };

struct series {
  int count;
  double *samples;
};
struct labels {
  int count;
  int *kinds;
};
#pragma omp declare mapper(struct series s) map(s, s.samples[0 : s.count])
#pragma omp declare mapper(struct labels l) map(l, l.kinds[0 : l.count])

struct line {
  long length;
  double *points;
};

static void two_mappers(void) {
  struct series wave = {N, calloc(N, sizeof(double))};
  struct labels tags = {N, calloc(N, sizeof(int))};
#pragma omp target teams distribute parallel for map(tofrom : wave) map(to : tags)
  for (int i = 0; i < N; i++) wave.samples[i] *= tags.kinds[i];
  free(wave.samples);
  free(tags.kinds);
}

static void line_by_line(void) {
  static struct line lines[LINES];
  for (int l = 0; l < LINES; l++) lines[l] = (struct line){LENGTH, calloc(LENGTH, sizeof(double))};
#pragma omp target enter data map(to : lines)
  for (int l = 0; l < LINES; l++) {
    /* site: attach */
#pragma omp target enter data map(to : lines[l].points[0 : LENGTH])
  }
#pragma omp target teams distribute parallel for collapse(2)
  for (int l = 0; l < LINES; l++)
    for (int i = 0; i < LENGTH; i++) lines[l].points[i] -= 1;
}

int main(int argc, char **argv) {
  (argc > 1 && strcmp(argv[1], "mappers") == 0 ? two_mappers : line_by_line)();
  return 0;
}
