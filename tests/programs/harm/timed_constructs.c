/* timed_constructs SEED CALLS SLEEP_MS: calls constructs in a seeded order, and then sleeps outside all of them.
   It prints the line and the nanoseconds of each call, by its own clock. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double cells[64];

static long now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

/* Each of these returns the line of its construct. */
static int copy_and_launch(void) {
  double local[16] = {0};
  const int line = __LINE__ + 1;
#pragma omp target map(tofrom : local)
  local[0]++;
  return line;
}

static int launch(void) {
  const int line = __LINE__ + 1;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < 64; i++) cells[i]++;
  return line;
}

static int update(void) {
  const int line = __LINE__ + 1;
#pragma omp target update from(cells)
  return line;
}

static int enter(void) {
  const int line = __LINE__ + 1;
#pragma omp target enter data map(to : cells)
  return line;
}

static void measure(int (*construct)(void)) {
  const long start = now_ns();
  const int line = construct();
  printf("%d %ld\n", line, now_ns() - start);
}

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  int (*const constructs[])(void) = {copy_and_launch, launch, update};
  srandom(strtoul(argv[1], NULL, 10));
  measure(enter);
  for (long calls = strtol(argv[2], NULL, 10); calls > 0; calls--) measure(constructs[random() % 3]);
  usleep(strtoul(argv[3], NULL, 10) * 1000);
}
