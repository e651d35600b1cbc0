/* Preloaded, this marks every anonymous mapping for transparent huge pages. On a kernel whose mode
 * is `madvise`, one process then behaves as all would under `always`, and the machine is not changed. */
#define _GNU_SOURCE
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *mmap(void *wanted, size_t length, int protection, int flags, int file, off_t offset) {
  void *mapping = (void *)syscall(SYS_mmap, wanted, length, protection, flags, file, offset);
  if (mapping != MAP_FAILED && (flags & MAP_ANONYMOUS)) madvise(mapping, length, MADV_HUGEPAGE);
  return mapping;
}

void *mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap")));
