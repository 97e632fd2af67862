/* borrowed HOW: its only thread computes, sleeps or polls, and checks that nothing of its state changes meanwhile. With
 * `locked` it holds the loader's lock. It loads ROCr and never starts that. */
#define _GNU_SOURCE
#include "ready.h"
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>

#define GENERAL "rax, rbx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15"
#define VECTORS "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"

/* Puts a number of its own into each register and into the red zone, sets two flags, and spins. Returns 1 if all is the
 * same afterwards. */
int keeps_registers(void);
__asm__(".text\n keeps_registers: .cfi_startproc\n"
        ".irp name, rbx, rbp, r12, r13, r14, r15\n push %\\name\n .cfi_adjust_cfa_offset 8\n"
        ".cfi_rel_offset \\name, 0\n .endr\n"
        ".irp n, " VECTORS "\n mov $100 + \\n, %eax\n movq %rax, %xmm\\n\n .endr\n"
        ".set number, 1\n .irp name, " GENERAL "\n mov $number, %\\name\n .set number, number + 1\n .endr\n"
        "movq $55, -8(%rsp)\n movq $66, -128(%rsp)\n"
        "mov $20000000, %ecx\n cmp $2, %eax\n 1: loop 1b\n jnc 2f\n jns 2f\n"
        "cmpq $55, -8(%rsp)\n jne 2f\n cmpq $66, -128(%rsp)\n jne 2f\n"
        ".set number, 1\n .irp name, " GENERAL "\n cmp $number, %\\name\n jne 2f\n .set number, number + 1\n .endr\n"
        ".irp n, " VECTORS "\n movq %xmm\\n, %rax\n cmp $100 + \\n, %rax\n jne 2f\n .endr\n"
        "mov $1, %ecx\n jmp 3f\n 2: xor %ecx, %ecx\n 3: mov %ecx, %eax\n"
        ".irp name, r15, r14, r13, r12, rbp, rbx\n pop %\\name\n .cfi_adjust_cfa_offset -8\n .endr\n"
        "ret\n .cfi_endproc");

static long long now_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000LL + time.tv_nsec / 1000000;
}

static int wait_locked(struct dl_phdr_info *file, size_t size, void *unused) {
  say_ready();
  while (!is_stopped()) usleep(10000);
  return 1;
}

int main(int argc, char **argv) {
  enum { WAIT_MS = 300 };
  const char *how = argc > 1 ? argv[1] : "";
  const int poller = epoll_create1(0);
  sigset_t mask;
  sigemptyset(&mask);
  sigaddset(&mask, SIGUSR1);
  sigprocmask(SIG_SETMASK, &mask, NULL);
  if (strcmp(how, "locked") == 0) {
    dl_iterate_phdr(wait_locked, NULL);
  } else {
    say_ready();
  }
  while (!is_stopped()) {
    const long long start = now_ms();
    errno = EDOM;
    if (strcmp(how, "compute") == 0) {
      require(keeps_registers(), "a register has changed");
    } else {
      struct epoll_event event;
      const int result = strcmp(how, "sleep") == 0 ? usleep(WAIT_MS * 1000) : epoll_wait(poller, &event, 1, WAIT_MS);
      require(result == 0 && now_ms() - start >= WAIT_MS, "a wait was cut short");
    }
    require(errno == EDOM, "errno has changed");
    sigprocmask(SIG_SETMASK, NULL, &mask);
    require(sigismember(&mask, SIGUSR1) && !sigismember(&mask, SIGTERM), "the signal mask has changed");
  }
  puts("unchanged");
}
