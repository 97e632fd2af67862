/* Prints what a process can see of itself, before and after it has worked. It works on a GPU if built with OpenMP. */
#define _GNU_SOURCE
#include "roctx.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { LOW_DESCRIPTORS = 256 };
static volatile sig_atomic_t received[NSIG];

#ifndef _OPENMP
extern void omp_target_alloc(void) __attribute__((weak));
extern void omp_target_free(void) __attribute__((weak));
extern void omp_target_memcpy(void) __attribute__((weak));
extern void omp_target_memset(void) __attribute__((weak));
extern void omp_get_num_devices(void) __attribute__((weak));

static void print_weak_symbols(void) {
  printf("weak %d %d %d %d %d\n", !omp_target_alloc, !omp_target_free, !omp_target_memcpy, !omp_target_memset,
         !omp_get_num_devices);
  printf("looked up %d\n", !dlsym(RTLD_DEFAULT, "omp_target_alloc"));
  printf("has an error %d\n", dlerror() != NULL);
}
#else
static void print_weak_symbols(void) {}
#endif

static void print_descriptors(void) {
  for (int descriptor = 0; descriptor < LOW_DESCRIPTORS; descriptor++) {
    const int flags = fcntl(descriptor, F_GETFD);
    if (flags != -1) printf("descriptor %d %d %x\n", descriptor, flags, fcntl(descriptor, F_GETFL));
  }
}

static void count(int number) { received[number]++; }

static void print_signals(void) {
  sigset_t blocked, pending;
  stack_t alternate;
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  sigpending(&pending);
  sigaltstack(NULL, &alternate);
  printf("alternate stack %d\n", alternate.ss_flags);
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action = {0};
    sigaction(number, NULL, &action);
    const char *handler = action.sa_handler == SIG_DFL ? "default" : action.sa_handler == SIG_IGN ? "ignored" : "handled";
    printf("signal %d %s %x blocked %d pending %d received %d\n", number, handler, action.sa_flags,
           sigismember(&blocked, number), sigismember(&pending, number), received[number]);
  }
}

static void print_settings(void) {
  for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
    struct rlimit limit;
    getrlimit(resource, &limit);
    printf("limit %d %lu %lu\n", resource, limit.rlim_cur, limit.rlim_max);
  }
  for (int which = ITIMER_REAL; which <= ITIMER_PROF; which++) {
    struct itimerval timer;
    getitimer(which, &timer);
    printf("timer %d %ld\n", which, timer.it_value.tv_usec);
  }
  const mode_t mask = umask(0);
  umask(mask);
  printf("umask %o, nice %d, rounding %d\n", mask, getpriority(PRIO_PROCESS, 0), fegetround());
  printf("has children %d\n", waitpid(-1, NULL, WNOHANG) != -1);
}

static void print_all(void) {
  printf("errno %d\n", errno);
  printf("loader's error %d\n", dlerror() != NULL);
  print_descriptors();
  print_signals();
  print_settings();
  print_weak_symbols();
}

static void step(void) {
  static int cells[1024];
  roctxRangePushA("step");
#pragma omp target teams distribute parallel for map(tofrom : cells)
  for (int i = 0; i < 1024; i++) cells[i]++;
  roctxRangePop();
}

int main(void) {
  errno = 0;
  print_all();
  const int watched[] = {SIGPIPE, SIGXFSZ, SIGCHLD, SIGALRM, SIGPROF, SIGVTALRM, SIGUSR1, SIGIO};
  for (size_t i = 0; i < sizeof watched / sizeof *watched; i++) (void)signal(watched[i], count);
  (void)raise(SIGUSR1);
  for (int i = 0; i < 500; i++) step();
  for (const clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;) roctxMarkA("spin");
  printf("sleep %d\n", usleep(120000));
  errno = EDOM;
  step();
  print_all();
  return 23;
}
