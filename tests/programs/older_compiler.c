/* Calls libomptarget as compilers before LLVM 15 did. Those entry points call the newer ones themselves. */
#include <stddef.h>
#include <stdint.h>

struct ident {
  int32_t flags[4];
  const char *location;
};
struct entry {
  void *region;
  const char *name;
};
extern struct entry first_entry[] __asm__("__start_omp_offloading_entries");
int launch_teams(struct ident *, int64_t device, void *region, int32_t count, void **bases, void **addresses,
                 int64_t *sizes, int64_t *types, const char **names, void **mappers, int32_t teams,
                 int32_t threads) __asm__("__tgt_target_teams_mapper");

/* Only here for its kernel. */
void never_called(int *cells) {
#pragma omp target teams map(to : cells[0 : 10])
  cells[0]++;
}

int main(void) {
  int cells[10] = {0};
  struct ident place = {{0}, ";legacy.c;main;77;1;;"};
  /* The first item is for the hidden argument that newer kernels have. */
  void *addresses[] = {NULL, cells};
  int64_t sizes[] = {8, sizeof cells}, types[] = {0x120, 0x21};
  const char *names[] = {NULL, ";cells;legacy.c;70;7;;"};
  return launch_teams(&place, -1, first_entry->region, 2, addresses, addresses, sizes, types, names, NULL, 2, 64);
}
