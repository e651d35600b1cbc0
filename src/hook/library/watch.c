/* Only in the watching hook, which the wrapper gives a compile that goes into the cache. It notes all that could
 * make another compile differ from this one: each file that is read or looked for, each program, each variable and
 * any look at the calendar. src/hook/trace.rs reads the notes.
 *
 * The hook is the last preload, so the functions that are plain system calls are made as such here. */
#include "hook.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>

/* Gives a function the name of the C library's, whose own declarations differ from one release to the next. */
#define REPLACES(name, type, ...) \
    EXPORTED type watched_##name(__VA_ARGS__) __asm__(#name); \
    type watched_##name(__VA_ARGS__)
#define REAL(name, type, ...) \
    static type (*real)(__VA_ARGS__); \
    if (!real) real = dlsym(RTLD_NEXT, #name)

enum Kind {
    STARTED = 'S', STARTS = 'E', TOOL = 'T', READ = 'R', WRITTEN = 'W', ABSENT = 'A', FOUND = 'F',
    RESOLVED = 'P', LISTED = 'D', VARIABLE = 'V', CALENDAR = 'C', UNKNOWN = 'U',
};

struct Header {
    uint64_t kind, pid, text_bytes, mode, device, inode, bytes, links, modified, changed, now;
};

static uint64_t nanoseconds(struct timespec time) { return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec; }

static int about_path(int folder, const char *path, struct stat *about, int flags) {
    return (int)syscall(SYS_newfstatat, folder, path, about, flags);
}

/* The file is opened for each note, since a program may close or reuse any descriptor that it did not open. */
static void note_bytes(enum Kind kind, const char *text, size_t length, const struct stat *about) {
    static const char *trace;
    if (!trace) trace = value_of(environ, TRACE);
    if (!trace) return;
    int earlier_errno = errno;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    struct Header header = {.kind = kind, .pid = (uint64_t)getpid(), .text_bytes = length, .now = nanoseconds(now)};
    if (about) {
        header.mode = about->st_mode;
        header.device = about->st_dev;
        header.inode = about->st_ino;
        header.bytes = (uint64_t)about->st_size;
        header.links = about->st_nlink;
        header.modified = nanoseconds(about->st_mtim);
        header.changed = nanoseconds(about->st_ctim);
    }
    struct iovec parts[] = {{&header, sizeof header}, {(void *)text, length}};
    int file = (int)syscall(SYS_openat, AT_FDCWD, trace, O_WRONLY | O_APPEND | O_CLOEXEC);
    /* A trace with a note missing must not pass for a whole one. */
    if (file < 0 || writev(file, parts, 2) != (ssize_t)(sizeof header + length)) syscall(SYS_unlinkat, AT_FDCWD, trace, 0);
    if (file >= 0) close(file);
    errno = earlier_errno;
}

static void note(enum Kind kind, const char *text, const struct stat *about) { note_bytes(kind, text, strlen(text), about); }

static bool is_followed(int folder, const char *path) { return folder == AT_FDCWD || *path == '/'; }

/* Notes `kind` if there is such a file. */
static void note_path(enum Kind kind, int folder, const char *path) {
    if (!path || !*path) return;
    int earlier_errno = errno;
    struct stat about;
    if (!is_followed(folder, path))
        note(UNKNOWN, path, NULL);
    else if (about_path(folder, path, &about, 0) == 0)
        note(kind, path, &about);
    else
        note(ABSENT, path, NULL);
    errno = earlier_errno;
}

static void note_open(int folder, const char *path, int file, bool writes) {
    struct stat about;
    if (file < 0 && (errno == ENOENT || errno == ENOTDIR) && is_followed(folder, path))
        note(ABSENT, path, NULL);
    else if (file < 0)
        note_path(FOUND, folder, path);
    else if (is_followed(folder, path) && about_path(file, "", &about, AT_EMPTY_PATH) == 0)
        note(writes ? WRITTEN : READ, path, &about);
    else
        note(UNKNOWN, path, NULL);
}

static int open_and_note(int folder, const char *path, int flags, mode_t mode) {
    int file = (int)syscall(SYS_openat, folder, path, flags, mode);
    note_open(folder, path, file, (flags & O_ACCMODE) != O_RDONLY);
    return file;
}

/* The kernel ignores the mode where none was passed. */
#define OPEN_WITH_MODE(folder) \
    va_list rest; \
    va_start(rest, flags); \
    mode_t mode = va_arg(rest, mode_t); \
    va_end(rest); \
    return open_and_note(folder, path, flags, mode)

REPLACES(open, int, const char *path, int flags, ...) { OPEN_WITH_MODE(AT_FDCWD); }
REPLACES(open64, int, const char *path, int flags, ...) { OPEN_WITH_MODE(AT_FDCWD); }
REPLACES(openat, int, int folder, const char *path, int flags, ...) { OPEN_WITH_MODE(folder); }
REPLACES(openat64, int, int folder, const char *path, int flags, ...) { OPEN_WITH_MODE(folder); }
REPLACES(__open_2, int, const char *path, int flags) { return open_and_note(AT_FDCWD, path, flags, 0); }
REPLACES(__open64_2, int, const char *path, int flags) { return open_and_note(AT_FDCWD, path, flags, 0); }
REPLACES(__openat_2, int, int folder, const char *path, int flags) { return open_and_note(folder, path, flags, 0); }
REPLACES(__openat64_2, int, int folder, const char *path, int flags) { return open_and_note(folder, path, flags, 0); }

static FILE *noted_stream(FILE *stream, const char *path, const char *mode) {
    if (path) note_open(AT_FDCWD, path, stream ? fileno(stream) : -1, strpbrk(mode, "wa+"));
    return stream;
}

static FILE *fopen_and_note(const char *path, const char *mode) {
    REAL(fopen, FILE *, const char *, const char *);
    return noted_stream(real(path, mode), path, mode);
}

static FILE *freopen_and_note(const char *path, const char *mode, FILE *stream) {
    REAL(freopen, FILE *, const char *, const char *, FILE *);
    return noted_stream(real(path, mode, stream), path, mode);
}

REPLACES(fopen, FILE *, const char *path, const char *mode) { return fopen_and_note(path, mode); }
REPLACES(fopen64, FILE *, const char *path, const char *mode) { return fopen_and_note(path, mode); }
REPLACES(freopen, FILE *, const char *path, const char *mode, FILE *old) { return freopen_and_note(path, mode, old); }
REPLACES(freopen64, FILE *, const char *path, const char *mode, FILE *old) { return freopen_and_note(path, mode, old); }

static int stat_and_note(int folder, const char *path, struct stat *about, int flags) {
    note_path(FOUND, folder, path);
    return about_path(folder, path, about, flags);
}

#define LINK AT_SYMLINK_NOFOLLOW
#define VERSION int version __attribute__((unused))
REPLACES(stat, int, const char *path, struct stat *about) { return stat_and_note(AT_FDCWD, path, about, 0); }
REPLACES(stat64, int, const char *path, struct stat *about) { return stat_and_note(AT_FDCWD, path, about, 0); }
REPLACES(lstat, int, const char *path, struct stat *about) { return stat_and_note(AT_FDCWD, path, about, LINK); }
REPLACES(lstat64, int, const char *path, struct stat *about) { return stat_and_note(AT_FDCWD, path, about, LINK); }
REPLACES(fstatat, int, int folder, const char *path, struct stat *about, int flags) { return stat_and_note(folder, path, about, flags); }
REPLACES(fstatat64, int, int folder, const char *path, struct stat *about, int flags) { return stat_and_note(folder, path, about, flags); }
/* What programs built against glibc before 2.33 call, as NVIDIA's are. */
REPLACES(__xstat, int, VERSION, const char *path, struct stat *about) { return stat_and_note(AT_FDCWD, path, about, 0); }
REPLACES(__xstat64, int, VERSION, const char *path, struct stat *about) { return stat_and_note(AT_FDCWD, path, about, 0); }
REPLACES(__lxstat, int, VERSION, const char *path, struct stat *about) { return stat_and_note(AT_FDCWD, path, about, LINK); }
REPLACES(__lxstat64, int, VERSION, const char *path, struct stat *about) { return stat_and_note(AT_FDCWD, path, about, LINK); }

REPLACES(statx, int, int folder, const char *path, int flags, unsigned mask, void *about) {
    note_path(FOUND, folder, path);
    return (int)syscall(SYS_STATX, folder, path, flags, mask, about);
}

REPLACES(access, int, const char *path, int mode) {
    note_path(FOUND, AT_FDCWD, path);
    return (int)syscall(SYS_faccessat, AT_FDCWD, path, mode);
}

REPLACES(faccessat, int, int folder, const char *path, int mode, int flags) {
    REAL(faccessat, int, int, const char *, int, int);
    note_path(FOUND, folder, path);
    return real(folder, path, mode, flags);
}

REPLACES(opendir, void *, const char *path) {
    REAL(opendir, void *, const char *);
    note_path(LISTED, AT_FDCWD, path);
    return real(path);
}

/* gcc opens a system header by its real path, and the link that led there matters too. */
static char *resolve_and_note(const char *path, char *buffer) {
    REAL(realpath, char *, const char *, char *);
    char *resolved = real(path, buffer);
    if (resolved && strcmp(resolved, path) != 0) note_path(RESOLVED, AT_FDCWD, path);
    return resolved;
}

REPLACES(realpath, char *, const char *path, char *buffer) { return resolve_and_note(path, buffer); }
REPLACES(__realpath_chk, char *, const char *path, char *buffer) { return resolve_and_note(path, buffer); }
REPLACES(canonicalize_file_name, char *, const char *path) { return resolve_and_note(path, NULL); }

/* The programs readlink and realpath follow links by themselves. */
static ssize_t readlink_and_note(const char *path, char *buffer, size_t bytes) {
    ssize_t length = syscall(SYS_readlinkat, AT_FDCWD, path, buffer, bytes);
    if (length >= 0) note_path(RESOLVED, AT_FDCWD, path);
    return length;
}

REPLACES(readlink, ssize_t, const char *path, char *buffer, size_t bytes) { return readlink_and_note(path, buffer, bytes); }
REPLACES(__readlink_chk, ssize_t, const char *path, char *buffer, size_t bytes) { return readlink_and_note(path, buffer, bytes); }

static char *getenv_and_note(const char *name) {
    note(VARIABLE, name, NULL);
    size_t length = strlen(name);
    for (char **variable = environ; variable && *variable; variable++)
        if (strncmp(*variable, name, length) == 0 && (*variable)[length] == '=') return *variable + length + 1;
    return NULL;
}

REPLACES(getenv, char *, const char *name) { return getenv_and_note(name); }
REPLACES(secure_getenv, char *, const char *name) { return getenv_and_note(name); }

/* This is how a preprocessor expands __DATE__, __TIME__ and __TIMESTAMP__, however they were spelled. */
REPLACES(localtime, struct tm *, const time_t *time) {
    REAL(localtime, struct tm *, const time_t *);
    note(CALENDAR, "", NULL);
    return real(time);
}

REPLACES(localtime_r, struct tm *, const time_t *time, struct tm *parts) {
    REAL(localtime_r, struct tm *, const time_t *, struct tm *);
    note(CALENDAR, "", NULL);
    return real(time, parts);
}

void note_that_it_starts(const char *path) { note(STARTS, path, NULL); }

static int note_library(struct dl_phdr_info *library, size_t size __attribute__((unused)), void *data __attribute__((unused))) {
    if (strchr(library->dlpi_name, '/')) note_path(TOOL, AT_FDCWD, library->dlpi_name);
    return 0;
}

/* At the end too, for the libraries that it has opened since its start. */
__attribute__((destructor)) static void note_libraries(void) { dl_iterate_phdr(note_library, NULL); }

/* The note has the executable, the path that it was started by, and its arguments, each with a NUL after it. */
void note_this_program(const char *executable, Words arguments) {
    const char *started = (const char *)getauxval(AT_EXECFN);
    size_t length = strlen(executable) + strlen(started) + 2;
    for (Words word = arguments; *word; word++) length += strlen(*word) + 1;
    char text[length];
    char *end = stpcpy(stpcpy(text, executable) + 1, started) + 1;
    for (Words word = arguments; *word; word++) end = stpcpy(end, *word) + 1;
    note_bytes(STARTED, text, length, NULL);
    note_path(TOOL, AT_FDCWD, executable);
    note_libraries();
}
