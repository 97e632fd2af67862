/* Installs a handler for SIGURG at the worst moment: just after someone else has seen that it has none.
   To find that moment it stands in for `sigaction`. It prints whether the moment came, and whether the handler stayed. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <time.h>

int __sigaction(int number, const struct sigaction *action, struct sigaction *before);

static volatile sig_atomic_t has_installed, received;

static void on_urgent(int number) { received++; }

int sigaction(int number, const struct sigaction *restrict action, struct sigaction *restrict before) {
  if (number == SIGURG && action && !has_installed) {
    const struct sigaction own = {.sa_handler = on_urgent};
    has_installed = 1;
    __sigaction(SIGURG, &own, NULL);
  }
  return __sigaction(number, action, before);
}

int main(void) {
  while (clock() < CLOCKS_PER_SEC / 2) {
    for (volatile int i = 0; i < 1000000; i++) continue;
  }
  (void)raise(SIGURG);
  printf("installed %d, received %d\n", has_installed, received);
}
