/* Threads that launch, allocate, load libraries, take signals and sleep, until the current folder has a file `stop`. Each
 * checks its own work, and the program ends at the first fault. */
#include "ready.h"
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

enum { CELLS = 1 << 10, BLOCKS = 64, PAUSE_US = 500 };

static void launch(unsigned round) {
  unsigned cells[CELLS];
  for (unsigned i = 0; i < CELLS; i++) cells[i] = round + i;
#pragma omp target enter data map(to : cells)
  memset(cells, 0, sizeof cells);
#pragma omp target teams distribute parallel for num_teams(1)
  for (int i = 0; i < CELLS; i++) cells[i] *= 1;
#pragma omp target exit data map(from : cells)
  for (unsigned i = 0; i < CELLS; i++) require(cells[i] == round + i, "a copy came back changed");
}

static void allocate(unsigned round) {
  unsigned char *blocks[BLOCKS];
  for (unsigned i = 0; i < BLOCKS; i++) {
    const size_t bytes = 1 + (round * 7919 + i * 104729) % 200000;
    blocks[i] = malloc(bytes);
    require(blocks[i] != NULL, "malloc has failed");
    *(volatile unsigned char *)blocks[i] = i;
  }
  for (unsigned i = 0; i < BLOCKS; i++) {
    require(*(volatile unsigned char *)blocks[i] == i, "a block has changed");
    free(blocks[i]);
  }
}

static void load(unsigned round) {
  void *library = dlopen(round % 2 ? "libresolv.so.2" : "libBrokenLocale.so.1", RTLD_NOW);
  require(library != NULL && dlclose(library) == 0, "a library did not load");
}

static atomic_uint signals_taken;

static void take_signal(int number) { signals_taken++; }

static void send_signal(unsigned round) {
  require(raise(SIGUSR1) == 0 && signals_taken == round + 1, "a signal was lost");
}

static void *nothing(void *unused) { return NULL; }

static void start_thread(unsigned round) {
  pthread_t thread;
  require(pthread_create(&thread, NULL, nothing, NULL) == 0 && pthread_join(thread, NULL) == 0, "no thread started");
}

typedef void (*Work)(unsigned round);

static void *repeat(void *work) {
  for (unsigned round = 0; !is_stopped(); round++) {
    (*(Work *)work)(round);
    require(usleep(PAUSE_US) == 0, "a sleep was cut short");
  }
  return NULL;
}

int main(void) {
  static Work works[] = {launch, launch, allocate, load, send_signal, start_thread};
  enum { THREADS = sizeof works / sizeof *works };
  pthread_t threads[THREADS];
  require(signal(SIGUSR1, take_signal) != SIG_ERR, "no handler was set");
  launch(0);
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, repeat, (void *)&works[i]);
  say_ready();
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  puts("unchanged");
}
