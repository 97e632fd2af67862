/* stack_use thread|fiber|local KIB: runs a construct and a marker on a stack of that size, above a guard.
   A local fiber has no guard, and lies within the main thread's stack, as in the manual of makecontext.
   It prints how many bytes of the stack were written to. */
#define _GNU_SOURCE
#include "roctx.h"
#include <alloca.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { GUARD_BYTES = 1 << 16, PAINT = 0xa5 };
static int cells[64];

static void warm_up(void) {
#pragma omp target map(tofrom : cells)
  cells[0]++;
}

static void work(void) {
  roctxRangePushA("work");
#pragma omp target map(tofrom : cells)
  cells[1]++;
  roctxRangePop();
}

static void *work_in_thread(void *unused) {
  work();
  return unused;
}

static int on_thread(void *stack, size_t bytes) {
  pthread_attr_t attributes;
  pthread_t thread;
  return pthread_attr_init(&attributes) || pthread_attr_setstack(&attributes, stack, bytes) ||
         pthread_create(&thread, &attributes, work_in_thread, NULL) || pthread_join(thread, NULL);
}

static int on_fiber(void *stack, size_t bytes) {
  static ucontext_t caller, fiber;
  getcontext(&fiber);
  fiber.uc_stack.ss_sp = stack;
  fiber.uc_stack.ss_size = bytes;
  fiber.uc_link = &caller;
  makecontext(&fiber, work, 0);
  return swapcontext(&caller, &fiber);
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  const size_t bytes = strtoul(argv[2], NULL, 10) << 10;
  unsigned char *stack = mmap(NULL, GUARD_BYTES + bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  stack += GUARD_BYTES;
  if (mprotect(stack, bytes, PROT_READ | PROT_WRITE)) return 2;
  if (!strcmp(argv[1], "local")) stack = alloca(bytes);
  memset(stack, PAINT, bytes);
  warm_up();
  if (!strcmp(argv[1], "thread") ? on_thread(stack, bytes) : on_fiber(stack, bytes)) return 2;
  size_t untouched = 0;
  while (stack[untouched] == PAINT) untouched++;
  printf("%zu\n", bytes - untouched);
}
