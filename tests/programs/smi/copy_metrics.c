/* Copies the first simulated GPU's gpu_metrics to the file of that name, halfway through a kernel of a second. */
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

static int status = 1;

static void *copy(void *unused) {
  char bytes[4096];
  usleep(500000);
  const ssize_t count = read(open("/sys/bus/pci/devices/0000:c1:00.0/gpu_metrics", O_RDONLY), bytes, sizeof bytes);
  status = count <= 0 || write(creat("gpu_metrics", 0600), bytes, count) != count;
  return unused;
}

int main(void) {
  static int cell;
  pthread_t thread;
#pragma omp target enter data map(to : cell)
  if (pthread_create(&thread, NULL, copy, NULL)) return 1;
#pragma omp target
  cell++;
  return pthread_join(thread, NULL) || status;
}
