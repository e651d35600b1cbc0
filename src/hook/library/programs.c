/* Tells programs apart. These tests only have to be quick and miss nothing: the wrapper looks again. */
#include "hook.h"
#include <elf.h>
#include <fcntl.h>

#define MOST_SEGMENTS 32
#define IS_ONE_OF(name, ...) is_one_of(name, (const char *[]){__VA_ARGS__, NULL})

static bool is_one_of(const char *name, const char **names) {
    for (; *names; names++)
        if (strcmp(name, *names) == 0) return true;
    return false;
}

const char *name_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The hook's own looks at files are system calls, so that `watch.c` does not take them for the program's. */
bool may_access(const char *path, int mode) { return syscall(SYS_faccessat, AT_FDCWD, path, mode) == 0; }

/* Looks where `execvp` will, if it `searches`. */
bool find_program(const char *file, bool searches, char path[PATH_MAX]) {
    size_t file_length = strlen(file);
    const char *folder = searches && !strchr(file, '/') ? value_of(environ, "PATH") : "";
    for (folder = folder ? folder : "/bin:/usr/bin";; folder += strcspn(folder, ":") + 1) {
        size_t length = strcspn(folder, ":");
        if (length + file_length + 2 <= PATH_MAX) {
            char *end = mempcpy(path, folder, length);
            if (length) *end++ = '/';
            strcpy(end, file);
            if (may_access(path, X_OK)) return true;
        }
        if (!folder[length]) return false;
    }
}

/* AddressSanitizer refuses to start unless its library comes first, which is why a program names it first. */
static bool needs_asan_first(int file, const Elf64_Phdr *segments, size_t count) {
    Elf64_Dyn entries[64];
    ssize_t bytes = 0;
    for (size_t at = 0; at < count; at++)
        if (segments[at].p_type == PT_DYNAMIC) bytes = pread(file, entries, sizeof entries, (off_t)segments[at].p_offset);
    if (bytes < (ssize_t)sizeof *entries || entries[0].d_tag != DT_NEEDED) return false;
    Elf64_Addr address = 0;
    for (size_t at = 0; at < (size_t)bytes / sizeof *entries && entries[at].d_tag != DT_NULL; at++)
        if (entries[at].d_tag == DT_STRTAB) address = entries[at].d_un.d_ptr + entries[0].d_un.d_val;
    char name[32] = "";
    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
        Elf64_Addr offset = address - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && offset < segment->p_filesz &&
            pread(file, name, sizeof name - 1, (off_t)(segment->p_offset + offset)) < 0)
            return false;
    }
    return starts_with(name, "libasan.") || starts_with(name, "libclang_rt.asan");
}

/* For a program that `exec.c` did not see start, and that has no such function of its own. */
EXPORTED const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

static enum Format format_of_file(int file) {
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segments[MOST_SEGMENTS];
    } start;
    ssize_t bytes = pread(file, &start, sizeof start, 0);
    if (bytes < 0) return NOT_A_PROGRAM;
    if (bytes < (ssize_t)sizeof start.header || memcmp(start.header.e_ident, ELFMAG, SELFMAG) != 0) return SCRIPT;
    if (start.header.e_ident[EI_CLASS] != ELFCLASS64 || start.header.e_machine != OWN_MACHINE) return REFUSES_THE_HOOK;
    size_t count = ((size_t)bytes - sizeof start.header) / sizeof *start.segments;
    if (start.header.e_phnum < count) count = start.header.e_phnum;
    bool is_usual = start.header.e_phoff == sizeof start.header;
    return is_usual && needs_asan_first(file, start.segments, count) ? REFUSES_THE_HOOK : TAKES_THE_HOOK;
}

/* A static program takes the hook too. It ignores the variable, and hands it on to its children. */
enum Format format_of(const char *path) {
    int file = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return NOT_A_PROGRAM;
    enum Format format = format_of_file(file);
    close(file);
    return format;
}

/* nvcc itself, or a compiler cache in front of it. A cache may also be called through a link named nvcc. */
bool is_for_the_wrapper(const char *name, Words arguments, Words variables) {
    bool is_compile = starts_with(name, "nvcc");
    if (strstr(name, "ccache"))
        for (; *arguments && **arguments != '-'; arguments++) is_compile |= strcmp(name_of(*arguments), "nvcc") == 0;
    return is_compile && value_of(variables, COMPILES) && !value_of(variables, WRAPPED);
}

/* gcc and clang, which may have a target before their name and a version after it. */
bool is_host_compile(const char *name, Words arguments, Words variables) {
    const char *target_end = strstr(name, "-gnu-") ?: strstr(name, "-musl-");
    if (target_end) name = strchr(target_end + 1, '-') + 1;
    char stem[16] = "";
    size_t length = strcspn(name, "-");
    if (length >= sizeof stem || (name[length] && (name[length + 1] < '0' || name[length + 1] > '9'))) return false;
    memcpy(stem, name, length);
    if (!IS_ONE_OF(stem, "gcc", "g++", "cc", "c++", "clang", "clang++")) return false;
    bool compiles = false;
    for (; *arguments; arguments++) compiles |= strcmp(*arguments, "-c") == 0 || **arguments == '@';
    return compiles && value_of(variables, WATCHER) && !value_of(variables, WRAPPED);
}

/* sudo drops the hook, so a client behind it is caught here or not at all. */
bool is_container_client(const char *name, Words arguments, Words variables) {
    bool is_client = IS_ONE_OF(name, "docker", "podman", "docker-compose");
    if (strcmp(name, "sudo") == 0)
        for (; *arguments; arguments++) is_client |= IS_ONE_OF(name_of(*arguments), "docker", "podman", "docker-compose");
    return is_client && value_of(variables, CLAIM);
}

static bool mentions_a_backend(Words arguments) {
    for (; *arguments; arguments++)
        if (strstr(*arguments, "setup.py") || strstr(*arguments, "build_wheel") || strstr(*arguments, "build_editable"))
            return true;
    return false;
}

/* A debugger would lose its breakpoints if the program started anew. */
static bool is_traced(void) {
    char status[1024] = "";
    int file = (int)syscall(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    bool is_read = read(file, status, sizeof status - 1) > 0;
    close(file);
    return is_read && strstr(status, "TracerPid:") && !strstr(status, "TracerPid:\t0\n");
}

bool is_builder(const char *name, Words arguments, Words variables) {
    bool takes_a_count = IS_ONE_OF(name, "ninja", "ninja-build") ||
                         (IS_ONE_OF(name, "make", "gmake") && !value_of(variables, "MAKELEVEL")) ||
                         (IS_ONE_OF(name, "cmake") && arguments[1] && IS_ONE_OF(arguments[1], "--build", "--workflow")) ||
                         (starts_with(name, "python") && mentions_a_backend(arguments));
    return takes_a_count && value_of(variables, BUILDERS) && !is_traced();
}

/* These can take 100 MiB before the governor's next tick. For cc1 and the like, asking first would cost more than it saves. */
bool is_large_stage(const char *name) { return IS_ONE_OF(name, "cicc", "ptxas", "cudafe++", "cc1plus"); }

/* Programs that hand their whole environment to another machine, root folder or CPU, where the hook's file would not load. */
bool exports_the_environment(const char *name) {
    return starts_with(name, "qemu-") || IS_ONE_OF(name, "srun", "sbatch", "salloc", "qsub", "bsub", "mpirun", "mpiexec",
                                                   "apptainer", "singularity", "enroot", "proot");
}
