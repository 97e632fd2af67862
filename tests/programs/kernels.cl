/* What plain_hsa.cpp launches. The simulator does not run it, so only its resources matter. */
kernel void plain(global int *out) {
  local volatile int shared[256];
  shared[*out] = 1;
  __asm__ volatile("" ::: "v37", "a5", "s40");
}

/* AMD's OpenMP runtime launches a kernel of this name to prepare its heap. */
kernel void heap(void) __asm__("__omp_dm_init_kernel");
kernel void heap(void) {}
