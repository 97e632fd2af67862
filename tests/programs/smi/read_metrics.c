/* Prints as JSON what AMD's library reads from the first GPU's gpu_metrics. What that marks as absent is null. */
#include <rocm_smi/rocm_smi.h>
#include <stdio.h>

static void print(const char *name, uint64_t value, uint64_t absent) {
  if (value == absent) {
    printf("\"%s\": null, ", name);
  } else {
    printf("\"%s\": %lu, ", name, value);
  }
}

int main(void) {
  rsmi_gpu_metrics_t metrics;
  if (rsmi_init(0) != RSMI_STATUS_SUCCESS || rsmi_dev_gpu_metrics_info_get(0, &metrics) != RSMI_STATUS_SUCCESS) return 1;
  const int is_oldest = metrics.common_header.content_revision == 3;
  printf("{");
  print("hotspot_celsius", metrics.temperature_hotspot, UINT16_MAX);
  print("memory_celsius", metrics.temperature_mem, UINT16_MAX);
  print("watts", is_oldest ? metrics.average_socket_power : metrics.current_socket_power, UINT16_MAX);
  print("energy_counter", metrics.energy_accumulator, UINT64_MAX);
  print("memory_mhz", metrics.current_uclk, UINT16_MAX);
  print("throttle_status", metrics.throttle_status, UINT32_MAX);
  print("checks", metrics.accumulation_counter, UINT64_MAX);
  print("power_checks", metrics.ppt_residency_acc, UINT64_MAX);
  print("compute_mhz", is_oldest ? metrics.current_gfxclk : metrics.current_gfxclks[0], UINT16_MAX);
  printf("\"version\": %d}\n", metrics.common_header.content_revision);
}
