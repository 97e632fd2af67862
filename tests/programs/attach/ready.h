/* How a test and a program that it attaches to tell each other of their progress: by files in the current folder. */
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static inline void require(int condition, const char *what) {
  if (condition) return;
  printf("%s\n", what);
  (void)fflush(stdout);
  _exit(1);
}

static inline void say_ready(void) {
  FILE *file = fopen("ready", "a");
  require(file != NULL && fprintf(file, "%d\n", getpid()) > 0 && fclose(file) == 0, "no file could be written");
}

static inline int is_stopped(void) { return access("stop", F_OK) == 0; }
