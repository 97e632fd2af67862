/* zero_copy new|keep|mixed: a work array that is allocated at each step, once, or for every other step. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef UNIFIED
#pragma omp requires unified_shared_memory
#endif

/* glibc gives a block this large back to the kernel as it is freed. */
enum { N = 40 << 17, STEPS = 20 };

/* ROCr writes its log of page faults on a thread that stops at exit, whatever is still to be written. */
static void await_faults_in(const char *log_name, int wanted) {
  for (int seen = 0, tries = 0; seen < wanted && tries < 3000; tries++) {
    usleep(10000);
    FILE *log = fopen(log_name, "r");
    if (!log) continue;
    char line[512];
    for (seen = 0; fgets(line, sizeof line, log);) seen += strstr(line, "PAGE_FAULT_START") != NULL;
    fclose(log);
  }
}

int main(int argc, char **argv) {
  const int period = argc < 2 || argv[1][0] == 'n' ? 1 : argv[1][0] == 'm' ? 2 : STEPS;
  double *work = NULL;
  for (int step = 0; step < STEPS; step++) {
    if (step % period == 0) {
      free(work);
      /* site: allocate */
      work = malloc(N * sizeof(double));
    }
    /* site: kernel */
#pragma omp target teams distribute parallel for map(tofrom : work[0 : N]) num_teams(1000)
    for (int i = 0; i < N; i++) work[i] = i;
  }
  const char *log_name = getenv("HSA_SVM_PROFILE");
  if (log_name) await_faults_in(log_name, STEPS * (N * sizeof(double) >> 21));
  free(work);
  return 0;
}
