/* What plain_hsa.cpp launches. The simulator does not run it, so only its resources matter. */
kernel void plain(global int *out) {
  local volatile int shared[256];
  shared[*out] = 1;
  __asm__ volatile("" ::: "v37", "a5", "s40");
}
