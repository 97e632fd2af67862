// One allocator and one loop for a whole program, as in production codes.
#pragma once
#include <cstddef>
#include <memory>
#include <vector>

template <class T> struct Mapped : std::allocator<T> {
  template <class U> struct rebind {
    using other = Mapped<U>;
  };
  __attribute__((noinline)) T *allocate(std::size_t n) {
    T *data = std::allocator<T>::allocate(n);
    // site: allocate
#pragma omp target enter data map(alloc : data[0 : n])
    return data;
  }
  void deallocate(T *data, std::size_t n) {
#pragma omp target exit data map(delete : data[0 : n])
    std::allocator<T>::deallocate(data, n);
  }
};

using Array = std::vector<double, Mapped<double>>;

__attribute__((noinline)) inline void send(Array &array) {
  double *data = array.data(); // NOLINT(clang-analyzer-deadcode.DeadStores): the clause reads it
  // site: send
#pragma omp target update to(data[0 : array.size()])
}

template <class Body> void forall(int teams, Body body) {
  // site: forall
#pragma omp target teams distribute parallel for num_teams(teams)
  for (int i = 0; i < teams * 256; i++) body(i);
}
