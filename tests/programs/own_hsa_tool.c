/* A user's own entry in HSA_TOOLS_LIB. */
#include <stdio.h>

_Bool OnLoad(void) { return puts("own tool") >= 0 && fflush(stdout) == 0; }
