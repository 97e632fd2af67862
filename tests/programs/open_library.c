/* open_library LIBRARY: uses an offload library as Python does, so that libomptarget is not in the global scope. */
#include <dlfcn.h>
#include <stddef.h>

int main(int argc, char **argv) {
  void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (!library) return 1;
  ((void (*)(int))dlsym(library, "launch"))(3);
  return 0;
}
