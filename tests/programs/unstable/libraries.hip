// Calls rocBLAS and RCCL inside a ROCTx range. Debian 12 has none of the three.
#include <cstdio>
#include <hip/hip_runtime.h>
#include <rccl/rccl.h>
#include <rocblas/rocblas.h>
#include <roctracer/roctx.h>

int main() {
  constexpr int COUNT = 1 << 16;
  const double factor = 2;
  const int gpu = 0;
  double *x = nullptr, *y = nullptr;
  rocblas_handle blas{};
  ncclComm_t ranks{};
  if (hipMalloc(&x, COUNT * sizeof *x) != hipSuccess || hipMalloc(&y, COUNT * sizeof *y) != hipSuccess) return 1;
  if (rocblas_create_handle(&blas) != rocblas_status_success) return 2;
  if (ncclCommInitAll(&ranks, 1, &gpu) != ncclSuccess) return 3;
  roctxRangePush("solve");
  for (int step = 0; step < 10; step++) {
    // site: axpy
    if (rocblas_daxpy(blas, COUNT, &factor, x, 1, y, 1) != rocblas_status_success) return 4;
    if (ncclAllReduce(y, x, COUNT, ncclDouble, ncclSum, ranks, nullptr) != ncclSuccess) return 5;
  }
  if (hipDeviceSynchronize() != hipSuccess) return 6;
  roctxRangePop();
  std::puts("done");
}
