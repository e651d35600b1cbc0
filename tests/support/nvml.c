/* Stands in for libnvidia-ml.so.1, for the faults that a healthy GPU cannot show.
 * NVML_FAULT picks one: an NVML error code for the start, or one of the words below. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOT_SUPPORTED = 3, NO_PERMISSION = 4 };

static int fault(const char *name) { return !strcmp(getenv("NVML_FAULT"), name); }

static int put(char *text, const char *format, long device) { return sprintf(text, format, device) < 0; }

int nvmlInit_v2(void) {
  while (fault("hang")) pause();
  if (fault("crash")) abort();
  return atoi(getenv("NVML_FAULT"));
}

int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = fault("empty") ? 0 : 2, 0; }
int nvmlSystemGetDriverVersion(char *text) { return put(text, "570.86.%ld", 15); }
int nvmlSystemGetCudaDriverVersion(int *version) { return *version = 12080, 0; }
int nvmlDeviceGetName(long device, char *text) { return put(text, "Model %ld", device); }
int nvmlDeviceGetUUID(long device, char *text) { return put(text, "GPU-%ld000-aaaa", device); }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *device) {
  *device = index + 1;
  return fault("one-forbidden") && index == 0 ? NO_PERMISSION : 0;
}

int nvmlDeviceGetCudaComputeCapability(long device, int *major, int *minor) {
  return *major = 7 + device, *minor = 0;
}

int nvmlDeviceGetMemoryInfo_v2(long device, unsigned long long *memory) {
  memory[1] = (unsigned long long)device << 35;
  return fault("unified") ? NOT_SUPPORTED : 0;
}
