/* A ROCTx library that prints its calls, and gives answers that only it could give. */
#include <stdint.h>
#include <stdio.h>

void roctxMarkA(const char *message) { printf("mark %s\n", message); }
int roctxRangePushA(const char *message) { return printf("push %s\n", message); }
int roctxRangePop(void) { return puts("pop") > 0 ? 41 : -1; }
uint64_t roctxRangeStartA(const char *message) { return UINT64_MAX - (uint64_t)printf("start %s\n", message); }
void roctxRangeStop(uint64_t range) { printf("stop %lx\n", range); }
int roctxProfilerPause(uint64_t thread) { return puts("pause") < 0; }
int roctxProfilerResume(uint64_t thread) { return puts("resume") < 0; }
