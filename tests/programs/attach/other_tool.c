/* A tool for HSA_TOOLS_LIB. It hooks hsa_init, or with $NEW_VERSION gives ROCr's core table a version that none has. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

struct version {
  uint32_t major, bytes, step, unused;
};

struct core_table {
  struct version version;
  int (*init)(void);
};

struct root_table {
  struct version version;
  struct core_table *core;
};

static int (*next_init)(void);

static int init(void) { return next_init(); }

bool OnLoad(struct root_table *root) {
  if (getenv("NEW_VERSION")) {
    root->core->version.major = 99;
  } else {
    next_init = root->core->init;
    root->core->init = init;
  }
  return true;
}
