// Kernels with a fault that only their machine code shows. With -DMENDED -munsafe-fp-atomics, each has followed its advice.

#include <cstdlib>
#include <omp.h>

constexpr int CELLS = 1 << 16;
constexpr int TERMS = 80;

#ifdef MENDED
#define HELPER inline
#define TENTH 0.1f
#define TEAM_THREADS 256
#define ROW_LENGTH 256
#else
#define HELPER __attribute__((noinline))
#define TENTH 0.1
#define TEAM_THREADS 1024
#define ROW_LENGTH width
#endif

#pragma omp declare target
extern "C" int printf(const char *, ...);

// Debian has no libc for GPUs. These stand for the entry points of it that LLVM 19's runtime and the later ones call.
#if defined(__AMDGPU__) && !defined(MENDED)
extern "C" {
#if __clang_major__ < 20
void *stdout;
const char *volatile last_format;
__attribute__((noinline)) int rpc_fprintf(void *, const char *format, void *, size_t) { return !(last_format = format); }
#else
extern const char *volatile __llvm_rpc_client;
__attribute__((noinline, nodebug)) int printf(const char *format, ...) { return !(__llvm_rpc_client = format); }
#endif
}
#endif

HELPER float limited(float value) { return value > 1 ? value * value : -value; }

float doubled(float value) { return 2 * value; }

float (*chosen)(float) = doubled;
#pragma omp end declare target

static inline void add_to(float *total, float value) {
#if defined(MENDED) && defined(__AMDGPU__) && __clang_major__ < 20
  __builtin_amdgcn_global_atomic_fadd_f32((__attribute__((address_space(1))) float *)total, value);
#else
#pragma omp atomic
  // site: atomic
  *total += value;
#endif
}

void histogram(float *bins, const float *cells) {
  // site: histogram
#pragma omp target teams distribute parallel for map(tofrom : bins[0 : 16]) map(to : cells[0 : CELLS])
  for (int cell = 0; cell < CELLS; cell++)
    add_to(&bins[cell % 16], cells[cell]);
}

void smooth(float *cells) {
#pragma omp target teams distribute parallel for map(tofrom : cells[0 : CELLS])
  for (int cell = 0; cell < CELLS; cell++)
    // site: double
    cells[cell] = cells[cell] * TENTH + 1; // NOLINT(bugprone-narrowing-conversions): this is the fault
}

void limit(float *cells) {
#pragma omp target teams distribute parallel for map(tofrom : cells[0 : CELLS])
  for (int cell = 0; cell < CELLS; cell++)
    // site: call
    cells[cell] = limited(cells[cell]);
}

void choose(float *cells) {
#pragma omp target teams distribute parallel for map(tofrom : cells[0 : CELLS])
  for (int cell = 0; cell < CELLS; cell++)
#ifdef MENDED
    cells[cell] = doubled(cells[cell]);
#else
    // site: indirect
    cells[cell] = chosen(cells[cell]);
#endif
}

void series(double *sums, int steps) {
#pragma omp target teams distribute parallel for map(tofrom : sums[0 : CELLS]) thread_limit(TEAM_THREADS)
  for (int cell = 0; cell < CELLS; cell++) {
    double terms[TERMS];
#pragma unroll
    for (int term = 0; term < TERMS; term++)
      terms[term] = sums[(cell + term) % CELLS];
    for (int step = 0; step < steps; step++)
#pragma unroll
      for (int term = 0; term < TERMS; term++)
        // site: spill
        terms[term] = terms[term] * terms[(term + 7) % TERMS] + step;
    double sum = 0;
#pragma unroll
    for (int term = 0; term < TERMS; term++)
      sum += terms[term];
    sums[cell] = sum;
  }
}

void gather(float *cells, int count) {
#pragma omp target teams distribute parallel for map(tofrom : cells[0 : CELLS])
  for (int cell = 0; cell < CELLS; cell++) {
#ifdef MENDED
    float near[16];
#else
    // site: heap
    float *near = static_cast<float *>(malloc(count * sizeof(float)));
#endif
    for (int index = 0; index < count; index++)
      near[index] = cells[(cell + index) % CELLS];
    cells[cell] = near[cell % count]; // NOLINT(clang-analyzer-core.uninitialized.Assign): `count` is positive
#ifndef MENDED
    free(near);
#endif
  }
}

void mirror(float *cells, int width) {
#pragma omp target teams distribute map(tofrom : cells[0 : CELLS])
  for (int first = 0; first < CELLS; first += width) {
    // site: globalised
    float row[ROW_LENGTH];
#pragma omp parallel for
    for (int column = 0; column < width; column++)
      row[column] = cells[first + column];
#pragma omp parallel for
    for (int column = 0; column < width; column++)
      cells[first + column] = row[width - 1 - column];
  }
}

void check(const float *cells) {
#pragma omp target teams distribute parallel for map(to : cells[0 : CELLS])
  for (int cell = 0; cell < CELLS; cell++) {
#ifndef MENDED
    if (cells[cell] < 0)
      // site: printf
      printf("cell %d is negative\n", cell);
#endif
  }
}

int main() {
  static float cells[CELLS];
  static float bins[16];
  static double sums[CELLS];
  for (int step = 0; step < 20; step++)
    histogram(bins, cells);
  for (int step = 0; step < 40; step++)
    series(sums, step);
  smooth(cells);
}
