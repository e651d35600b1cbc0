/* limited MIB PERCENT "COMMAND LINE": runs a command in a Windows job object that may commit so much
 * memory and use that share of the machine's CPUs, as a container's may. */
#define _WIN32_WINNT 0x0A00
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION memory = {.JobMemoryLimit = (SIZE_T)atoi(argv[1]) << 20};
  memory.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_JOB_MEMORY;
  JOBOBJECT_CPU_RATE_CONTROL_INFORMATION cpu = {.CpuRate = atoi(argv[2]) * 100};
  cpu.ControlFlags = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
  STARTUPINFOA startup = {.cb = sizeof startup};
  PROCESS_INFORMATION child;
  DWORD code;
  HANDLE job = CreateJobObjectA(NULL, NULL);
  if (SetInformationJobObject(job, JobObjectExtendedLimitInformation, &memory, sizeof memory) &&
      SetInformationJobObject(job, JobObjectCpuRateControlInformation, &cpu, sizeof cpu) &&
      AssignProcessToJobObject(job, GetCurrentProcess()) &&
      CreateProcessA(NULL, argv[3], NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child) &&
      WaitForSingleObject(child.hProcess, INFINITE) == WAIT_OBJECT_0 && GetExitCodeProcess(child.hProcess, &code))
    return (int)code;
  fprintf(stderr, "limited: error %lu\n", GetLastError());
  return 125;
}
