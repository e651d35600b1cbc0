/* Holds the memory that a compiler stage held. Name a copy after the stage, and run it as
 *
 *     cicc FILE.cu -o OUTPUT MILLISECONDS MIB..
 *
 * to move through the sizes, taking MILLISECONDS over each. Time advances only while it runs,
 * so a pause really pauses it. It appends "start" and "done" to OUTPUT.
 *
 * In place of a size, `lock` waits for a lock on the file of that name and keeps it, and `fork` leaves
 * a sleeping copy that shares its memory.
 *
 * With REPLAY_ON_TIME set it makes up for slow page faults, which would otherwise stretch a run
 * the more, the more jobs it has. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { MIB = 1 << 20, HUGE_PAGE = 2 * MIB, TICK_MS = 20 };

static void note(const char *path, const char *word) {
  FILE *file = fopen(path, "a");
  if (!file || fprintf(file, "%s\n", word) < 0 || fclose(file)) exit(1);
}

/* The time that it has spent on a CPU or in line for one. The rest was sleep, or a pause. */
static int64_t busy_ns(void) {
  char text[96] = {0};
  long long ran = 0, queued = 0;
  int file = open("/proc/self/schedstat", O_RDONLY);
  if (read(file, text, sizeof text - 1) > 0) sscanf(text, "%lld %lld", &ran, &queued);
  close(file);
  return ran + queued;
}

static int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int argc, char **argv) {
  if (argc < 6 || strcmp(argv[2], "-o")) return 2;
  int ticks = atoi(argv[4]) < TICK_MS ? 1 : atoi(argv[4]) / TICK_MS;
  int64_t tick_ns = atoi(argv[4]) * 1000000LL / ticks, due = now_ns();
  size_t room = (size_t)64 << 30, held = 0;
  char *memory = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return 1;
  memory += -(uintptr_t)memory % HUGE_PAGE;
  /* Without huge pages, page faults take longer than a sped-up trace does. */
  madvise(memory, room - HUGE_PAGE, MADV_HUGEPAGE);
  int on_time = getenv("REPLAY_ON_TIME") != NULL;
  int64_t idle = on_time ? now_ns() - busy_ns() : 0;
  note(argv[3], "start");

  double from = 0;
  for (int sample = 5; sample < argc; sample++) {
    if (!strcmp(argv[sample], "lock")) {
      if (flock(open("lock", O_RDWR | O_CREAT, 0644), LOCK_EX)) return 1;
      continue;
    }
    if (!strcmp(argv[sample], "fork")) {
      if (fork() == 0) prctl(PR_SET_PDEATHSIG, SIGKILL), pause();
      continue;
    }
    for (int tick = 1; tick <= ticks; tick++) {
      size_t wanted = (from + (atof(argv[sample]) - from) * tick / ticks) * MIB;
      wanted -= wanted % HUGE_PAGE;
      if (wanted < held) madvise(memory + wanted, held - wanted, MADV_DONTNEED);
      for (size_t at = held; at < wanted; at += 4096) memory[at] = 1;
      held = wanted;
      /* Time lost to a pause is never made up. */
      int64_t idle_before = idle;
      if (on_time) idle = now_ns() - busy_ns();
      if (on_time && idle - idle_before > 2 * tick_ns) due += idle - idle_before - tick_ns;
      due = !on_time && now_ns() - due > 2 * tick_ns ? now_ns() : due + tick_ns;
      struct timespec until = {due / 1000000000, due % 1000000000};
      while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL)) {}
    }
    from = atof(argv[sample]);
  }
  /* Whatever was done to the process, its memory must be as it left it. */
  for (size_t at = 0; at < held; at += 4096)
    if (memory[at] != 1) return 3;
  note(argv[3], "done");
  return 0;
}
