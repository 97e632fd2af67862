/* endings HOW: runs three kernels, and then ends in that way. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { N = 1 << 18 };
static double *a;

static void step(double *a) {
  /* site: step */
#pragma omp target teams distribute parallel for num_teams(1)
  for (int i = 0; i < N; i++) a[i] += 1;
}

/* On the simulator, so many teams take very long. */
static void *hang(void *cells) {
  double *a = cells;
  /* site: hang */
#pragma omp target teams distribute parallel for num_teams(60000)
  for (int i = 0; i < N; i++) a[i] += 1;
  return NULL;
}

int main(int argc, char **argv) {
  const char *how = argc > 1 ? argv[1] : "";
  a = calloc(N, sizeof(double));
  /* site: map */
#pragma omp target enter data map(to : a[0 : N])
  for (int i = 0; i < 3; i++) step(a);
  if (strcmp(how, "abort") == 0) abort();
  if (strcmp(how, "_exit") == 0) _exit(5);
  if (strcmp(how, "exec") == 0) execl(argv[0], argv[0], "", NULL);
  while (strcmp(how, "forever") == 0) step(a);
  if (strcmp(how, "hang") == 0) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, hang, a);
    sleep(1);
    return raise(SIGKILL);
  }
  return raise((int)strtol(how, NULL, 10));
}
