/* two_callers [COMMAND]: reaches one construct from two lines, and at the end runs a shell command. */
#include <stdlib.h>

static int cells[256];

__attribute__((noinline)) static void advance(void) {
#pragma omp target map(tofrom : cells)
  cells[0]++;
}

int main(int argc, char **argv) {
  /* site: often */
  for (volatile int i = 0; i < 30; i++) advance();
  /* site: seldom */
  for (volatile int i = 0; i < 10; i++) advance();
  return argc > 1 && system(argv[1]) != 0;
}
