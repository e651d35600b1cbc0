/* Holds the memory that a compiler stage held. Name a copy after the stage, and run it as
 *
 *     cicc FILE.cu -o OUTPUT MILLISECONDS MIB..
 *
 * to move through the sizes, taking MILLISECONDS over each. Time advances only while it runs,
 * so a pause really pauses it. It appends "start" and "done" to OUTPUT.
 *
 * With REPLAY_ON_TIME set it makes up for slow page faults, which would otherwise stretch a run
 * the more, the more jobs it has. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { MIB = 1 << 20, HUGE_PAGE = 2 * MIB, TICK_MS = 20 };

static void note(const char *path, const char *word) {
  FILE *file = fopen(path, "a");
  if (!file || fprintf(file, "%s\n", word) < 0 || fclose(file)) exit(1);
}

static volatile sig_atomic_t was_paused;

static void note_pause(int signal) { was_paused = signal; }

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
  signal(SIGCONT, note_pause);
  note(argv[3], "start");

  double from = 0;
  for (int sample = 5; sample < argc; from = atof(argv[sample++])) {
    for (int tick = 1; tick <= ticks; tick++) {
      size_t wanted = (from + (atof(argv[sample]) - from) * tick / ticks) * MIB;
      wanted -= wanted % HUGE_PAGE;
      if (wanted < held) madvise(memory + wanted, held - wanted, MADV_DONTNEED);
      for (size_t at = held; at < wanted; at += 4096) memory[at] = 1;
      held = wanted;
      /* Time lost to a pause is never made up. */
      int forgives = was_paused || !on_time;
      if (was_paused) was_paused = 0;
      due = forgives && now_ns() - due > 2 * tick_ns ? now_ns() : due + tick_ns;
      struct timespec until = {due / 1000000000, due % 1000000000};
      while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL)) {}
    }
  }
  /* Whatever was done to the process, its memory must be as it left it. */
  for (size_t at = 0; at < held; at += 4096)
    if (memory[at] != 1) return 3;
  note(argv[3], "done");
  return 0;
}
