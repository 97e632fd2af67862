/* A ROCTx library that does nothing, as the real one does when no tool listens. */
void roctxMarkA(const char *message) {}
int roctxRangePushA(const char *message) { return 0; }
int roctxRangePop(void) { return 0; }
int roctxProfilerPause(unsigned long thread) { return 0; }
int roctxProfilerResume(unsigned long thread) { return 0; }
