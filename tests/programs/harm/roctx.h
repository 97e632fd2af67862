/* The functions of quiet_roctx.c. */
#pragma once
void roctxMarkA(const char *message);
int roctxRangePushA(const char *message);
int roctxRangePop(void);
int roctxProfilerPause(unsigned long thread);
int roctxProfilerResume(unsigned long thread);
