/* A target region that maps nothing. */
int main(void) {
#pragma omp target
  {
  }
  return 0;
}
