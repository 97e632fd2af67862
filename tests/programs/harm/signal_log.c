/* signal_log NUMBER: appends to the file "log" an "x" whenever that signal comes, and a "." for SIGRTMAX.
   The log starts with ">" once the handlers are in place. SIGRTMAX - 1 ends the program. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static int log_file;

static void append(const char *letter) {
  if (write(log_file, letter, 1) != 1) _exit(1);
}

static void on_signal(int number) { append("x"); }
static void on_probe(int number) { append("."); }
static void on_end(int number) { _exit(0); }

static void handle(int number, void (*handler)(int)) {
  struct sigaction action = {.sa_handler = handler};
  sigfillset(&action.sa_mask);
  sigaction(number, &action, NULL);
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  log_file = open("log", O_WRONLY | O_CREAT | O_APPEND, 0600);
  handle((int)strtol(argv[1], NULL, 10), on_signal);
  handle(SIGRTMAX, on_probe);
  handle(SIGRTMAX - 1, on_end);
  append(">");
  for (;;) pause();
}
