/* forks LIBRARY: marks, then forks two workers that each load an offload library, and a child that only exits. This is what
   Python's multiprocessing does. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

void roctxMarkA(const char *message);

static int work(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  void (*launch)(int) = library ? (void (*)(int))dlsym(library, "launch") : NULL;
  if (launch) launch(3);
  return !launch;
}

int main(int argc, char **argv) {
  int failed = argc != 2;
  roctxMarkA("before");
  for (int child = 0; child < 3 && !failed; child++) {
    if (fork() == 0) exit(child < 2 ? work(argv[1]) : 0);
    wait(&failed);
  }
  roctxMarkA("after");
  return failed != 0;
}
