/* Two threads that share nothing set ranges for long enough that the agent's thread reads their journals meanwhile. */
#include "roctx.h"
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void *set_ranges(void *name) {
  for (int burst = 0; burst < 10; burst++) {
    for (int i = 0; i < 2000; i++) {
      roctxRangePushA(name);
      roctxRangePop();
    }
    usleep(20000);
  }
  return NULL;
}

int main(void) {
  pthread_t first, second;
  if (pthread_create(&first, NULL, set_ranges, "first") || pthread_create(&second, NULL, set_ranges, "second")) return 1;
  if (pthread_join(first, NULL) || pthread_join(second, NULL)) return 1;
  puts("done");
  return 5;
}
