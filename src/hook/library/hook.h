/* The hook: a library that `run` preloads into every process of a build.
 *
 * It only decides which programs to hand to the wrapper, and does that twice. `exec.c` sees a program before it
 * starts, which catches static ones. `start.c` runs inside a program before its `main`, which catches those that
 * a static program, `system` or `execl` started.
 *
 * All of it may run between `vfork` and `exec`, so it allocates nothing and takes no lock. Whatever fails, the
 * program starts as it would have. */
#define _GNU_SOURCE
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* src/hook/variables.rs says what each of these means. */
#define WRAPPER "BUILDPREP_HOOK_WRAPPER"
#define COMPILES "BUILDPREP_HOOK_COMPILES"
#define BUILDERS "BUILDPREP_HOOK_BUILDERS"
#define STAGES "BUILDPREP_HOOK_STAGES"
#define WATCHER "BUILDPREP_HOOK_WATCHER"
#define TRACE "BUILDPREP_HOOK_TRACE"
#define WRAPPED "BUILDPREP_HOOK_WRAPPED"
#define SEEN "BUILDPREP_HOOK_SEEN"
#define CLAIM "BUILDPREP_HOOK_CLAIM"
#define HIDDEN_PREFIX "BUILDPREP_HOOK_"
#define BUNDLE "/dev/.buildprep/lib"
#define SAFE_PREFIX "BUILDPREP_HOOK_SAFE_"
#define FILE_PREFIX "buildprep-hook-"
#define WRAPPER_WORD "__hook"

#define EXPORTED __attribute__((visibility("default")))

#if defined(__x86_64__)
#define OWN_MACHINE EM_X86_64
#define SYS_STATX 332
#elif defined(__aarch64__)
#define OWN_MACHINE EM_AARCH64
#define SYS_STATX 291
#else
#error "buildprep runs on x86_64 and aarch64"
#endif

typedef char *const *Words;

/* variables.c */
size_t count_of(Words words);
bool starts_with(const char *text, const char *start);
const char *value_of(Words variables, const char *name);
bool was_seen_here(Words variables);
const char *safe_form_of(const char *assignment);
void write_preload(char *assignment, const char *old_list, bool with_hook);

/* programs.c */
enum Format { NOT_A_PROGRAM, SCRIPT, TAKES_THE_HOOK, REFUSES_THE_HOOK };
const char *name_of(const char *path);
bool may_access(const char *path, int mode);
bool find_program(const char *file, bool searches, char path[PATH_MAX]);
enum Format format_of(const char *path);
bool is_for_the_wrapper(const char *name, Words arguments, Words variables);
bool is_host_compile(const char *name, Words arguments, Words variables);
bool is_container_client(const char *name, Words arguments, Words variables);
bool is_builder(const char *name, Words arguments, Words variables);
bool is_large_stage(const char *name);
bool exports_the_environment(const char *name);

/* exec.c */
extern const char *own_path;
void find_the_real_functions(void);
void become_the_wrapper(const char *path, Words arguments, Words variables);

/* watch.c */
#ifdef WATCHES
void note_this_program(const char *executable, Words arguments);
void note_that_it_starts(const char *path);
#else
#define note_this_program(executable, arguments) (void)0
#define note_that_it_starts(path) (void)0
#endif
