/* Sends an array 50 times as a compiler would, with the further map flags that the argument gives. */
#include <omp.h>
#include <stdint.h>
#include <stdlib.h>

struct ident {
  int32_t flags[4];
  const char *location;
};
typedef void data_call(struct ident *, int64_t device, int32_t count, void **bases, void **addresses, int64_t *sizes,
                       int64_t *types, const char **names, void **mappers);
extern data_call update __asm__("__tgt_target_data_update_mapper");

enum { N = 1 << 20, MAP_TO = 1 };

int main(int argc, char **argv) {
  static double field[N];
  struct ident ident = {{0}, ";future.c;main;7;1;;"};
  void *address = field;
  int64_t size = sizeof field, type = MAP_TO | (argc > 1 ? strtol(argv[1], NULL, 0) : 0);
  const char *name = ";field;future.c;3;1;;";
#pragma omp target data map(alloc : field)
  for (int step = 0; step < 50; step++) {
    update(&ident, omp_get_default_device(), 1, &address, &address, &size, &type, &name, NULL);
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) field[i] += 1;
  }
  return 0;
}
