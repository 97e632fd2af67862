/* manners WHAT: things that programs do, and that a profiler must not disturb. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <omp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

void launch(int times) {
  for (int i = 0; i < times; i++) {
    /* site: kernel */
#pragma omp target
    {
    }
  }
}

static void *launch_once(void *unused) {
  launch(1);
  return unused;
}

/* Takes over every descriptor that the agent could have, and checks that nothing is written to them. */
static int reuse_descriptors(void) {
  const int own = open("own", O_RDWR | O_CREAT, 0600);
  for (int fd = 500; own >= 0 && fd < 1000; fd++) dup2(own, fd);
  launch(5000);
  struct stat file;
  return fstat(own, &file) != 0 || file.st_size != 0;
}

/* A signal that is blocked here must stay pending, and not go to a thread of the agent. */
static int keep_signal(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  sigprocmask(SIG_BLOCK, &set, NULL);
  kill(getpid(), SIGUSR1);
  usleep(100000);
  return sigwaitinfo(&set, NULL) != SIGUSR1;
}

static int fork_child(void) {
  int status = 1;
  if (fork() == 0) _exit(7);
  wait(&status);
  launch(1);
  return WEXITSTATUS(status) != 7;
}

static int start_threads(void) {
  for (int i = 0; i < 300; i++) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, launch_once, NULL) || pthread_join(thread, NULL)) return 1;
  }
  return 0;
}

int main(int argc, char **argv) {
  const char *what = argc > 1 ? argv[1] : "";
  omp_set_num_threads(1);
  launch(1);
  errno = EDOM;
  launch(1);
  printf("errno %d\n", errno);
  (void)fflush(stdout);
  if (!strcmp(what, "fail")) return 42;
  if (!strcmp(what, "abort")) abort();
  if (!strcmp(what, "many")) launch(20000);
  if (!strcmp(what, "pause")) pause();
  if (!strcmp(what, "leave")) pthread_exit(NULL);
  if (!strcmp(what, "descriptors")) return reuse_descriptors();
  if (!strcmp(what, "signal")) return keep_signal();
  if (!strcmp(what, "fork")) return fork_child();
  if (!strcmp(what, "threads")) return start_threads();
  return 0;
}
