/* hazards WHAT: states of a process in which a recorder's own calls could end it. It prints "done" if it survives. */
#define _GNU_SOURCE
#include "roctx.h"
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static int mark(int count) {
  while (count-- > 0) roctxMarkA("mark");
  return 0;
}

static int set_limit(int resource, rlim_t most) {
  const struct rlimit limit = {.rlim_cur = most, .rlim_max = most};
  return setrlimit(resource, &limit);
}

static int many_marks(void) { return mark(50000); }

static int lower_file_limit(void) { return mark(50000) || set_limit(RLIMIT_FSIZE, 1 << 16) || mark(100); }

/* With no descriptor left for a journal, the agent has something to say. */
static int break_stderr(void) {
  int ends[2];
  if (pipe(ends) || dup2(ends[1], STDERR_FILENO) == -1 || close(ends[0])) return 1;
  return set_limit(RLIMIT_NOFILE, STDERR_FILENO + 1) || mark(1);
}

static int truncate_journals(void) {
  glob_t journals;
  mark(1);
  if (glob("hsaprof-journal-*/*.hsaj", 0, NULL, &journals)) return 1;
  for (size_t i = 0; i < journals.gl_pathc; i++) {
    if (truncate(journals.gl_pathv[i], 0)) return 1;
  }
  return mark(1000);
}

/* In the sleep the agent writes the full chunks out, and frees them. */
static int truncate_long_journals(void) { return mark(50000) || usleep(500000) || truncate_journals(); }

__attribute__((noinline)) static int compute(void) {
  for (const clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;) {
    for (volatile int i = 0; i < 1000000; i++) continue;
  }
  return 0;
}

static int small_alternate_stack(void) {
  const size_t guard_bytes = 1 << 16, bytes = 2048;
  char *guard = mmap(NULL, guard_bytes + bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const stack_t stack = {.ss_sp = guard + guard_bytes, .ss_size = bytes};
  return mprotect(stack.ss_sp, bytes, PROT_READ | PROT_WRITE) || sigaltstack(&stack, NULL) || compute();
}

static int read_actions(void) {
  struct sigaction action;
  for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &action);
  return compute();
}

/* Each `open` must give the lowest free number, which stays the same. */
static int reopen(void) {
  const int lowest = open("/", O_PATH);
  for (const clock_t end = clock() + CLOCKS_PER_SEC; clock() < end;) {
    if (close(lowest) || open("/", O_PATH) != lowest) return 1;
  }
  return 0;
}

/* The status has a bit for each standard descriptor that is open. */
static int standard_descriptors(void) {
  int bits = 0;
  mark(1);
  for (int descriptor = STDERR_FILENO; descriptor >= 0; descriptor--) bits = bits * 2 + (fcntl(descriptor, F_GETFD) != -1);
  return bits;
}

int main(int argc, char **argv) {
#define SCENARIO(name) {#name, name}
  const struct {
    const char *name;
    int (*run)(void);
  } scenarios[] = {SCENARIO(many_marks),        SCENARIO(lower_file_limit),       SCENARIO(break_stderr),
                   SCENARIO(truncate_journals), SCENARIO(truncate_long_journals), SCENARIO(small_alternate_stack),
                   SCENARIO(read_actions),      SCENARIO(reopen),                 SCENARIO(standard_descriptors)};
  for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++) {
    if (strcmp(argv[1], scenarios[i].name) != 0) continue;
    const int status = scenarios[i].run();
    if (status == 0) puts("done");
    return status;
  }
  return 100;
}
