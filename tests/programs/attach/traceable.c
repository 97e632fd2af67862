/* traceable COMMAND...: runs the command so that Yama lets any process of the user's trace it. */
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv) {
  if (argc < 2) return 2;
  /* This fails where there is no Yama. */
  (void)prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  execvp(argv[1], argv + 1);
  return 127;
}
