/* marker_load SHAPE COUNT [MARKS]: markers in amounts that strain a recorder.
     together: COUNT threads that live at the same time set MARKS markers each
     in-turn:  COUNT threads, one after the other, have one range each
     unclosed: COUNT ranges are pushed, and none is popped
     named:    COUNT ranges have a name each, and a range called "often" follows every tenth */
#include "roctx.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_THREADS = 64 };
static pthread_barrier_t all_have_marked;
static long marks;

static void *mark_and_wait(void *unused) {
  for (long i = 0; i < marks; i++) roctxMarkA("mark");
  pthread_barrier_wait(&all_have_marked);
  return unused;
}

static int together(long count) {
  pthread_t threads[MOST_THREADS];
  if (count > MOST_THREADS || pthread_barrier_init(&all_have_marked, NULL, count)) return 2;
  for (long i = 0; i < count; i++) pthread_create(&threads[i], NULL, mark_and_wait, NULL);
  for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
  return 0;
}

static void *empty_range(void *name) {
  roctxRangePushA(name);
  roctxRangePop();
  return NULL;
}

static int in_turn(long count) {
  for (long i = 0; i < count; i++) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, empty_range, "range") || pthread_join(thread, NULL)) return 1;
  }
  return 0;
}

static int unclosed(long count) {
  for (long i = 0; i < count; i++) roctxRangePushA("range");
  return 0;
}

static int named(long count) {
  for (long i = 0; i < count; i++) {
    char name[40];
    (void)snprintf(name, sizeof name, "range %ld", i);
    empty_range(name);
    if (i % 10 == 0) empty_range("often");
  }
  return 0;
}

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  const long count = strtol(argv[2], NULL, 10);
  marks = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
  if (!strcmp(argv[1], "together")) return together(count);
  if (!strcmp(argv[1], "in-turn")) return in_turn(count);
  if (!strcmp(argv[1], "unclosed")) return unclosed(count);
  if (!strcmp(argv[1], "named")) return named(count);
  return 2;
}
