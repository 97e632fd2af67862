/* An OMPT tool of the program's own, which prints a line for each kernel. */
#include <omp-tools.h>
#include <stdio.h>

static void on_submit(ompt_scope_endpoint_t endpoint) {
  if (endpoint == ompt_scope_begin) puts("own tool saw a kernel");
}

static int initialize(ompt_function_lookup_t lookup, int host, ompt_data_t *data) {
  ((ompt_set_callback_t)lookup("ompt_set_callback"))(ompt_callback_target_submit_emi, (ompt_callback_t)on_submit);
  return 1;
}

static void finalize(ompt_data_t *data) {}

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t tool = {initialize, finalize, {0}};
  return &tool;
}
