/* Stands in for the functions that start a program. It gives the program the safe job count, takes the hook off
 * one that cannot load it, and starts the wrapper in a compiler's place. */
#include "hook.h"
#include <dlfcn.h>
#include <spawn.h>

/* Copies are made on the stack, so a call with more than this is passed on as it is. */
#define MOST_WORDS 4096
#define LONGEST_PRELOAD 8192

typedef int Exec(const char *, Words, Words);
typedef int Spawn(pid_t *, const char *, const posix_spawn_file_actions_t *, const posix_spawnattr_t *, Words, Words);

const char *own_path;
static Exec *real_execve, *real_execvpe;
static Spawn *real_spawn, *real_spawnp;

/* How the caller asked for the program to be started. */
struct Start {
    bool searches, spawns;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

/* `dlsym` is not safe after `vfork`, so this is called as the process starts. */
void find_the_real_functions(void) {
    Dl_info found;
    own_path = dladdr((void *)&own_path, &found) ? found.dli_fname : "";
    real_execvpe = (Exec *)dlsym(RTLD_NEXT, "execvpe");
    real_spawn = (Spawn *)dlsym(RTLD_NEXT, "posix_spawn");
    real_spawnp = (Spawn *)dlsym(RTLD_NEXT, "posix_spawnp");
    real_execve = (Exec *)dlsym(RTLD_NEXT, "execve");
}

static int start(struct Start how, const char *file, Words arguments, Words variables) {
    if (!how.spawns) return (how.searches ? real_execvpe : real_execve)(file, arguments, variables);
    return (how.searches ? real_spawnp : real_spawn)(how.pid, file, how.actions, how.attributes, arguments, variables);
}

/* Returns 0 if it has spawned the wrapper. */
static int start_the_wrapper(struct Start how, const char *path, Words arguments, Words variables) {
    const char *wrapper = value_of(variables, WRAPPER);
    if (!wrapper) return -1;
    size_t count = count_of(arguments), variable_count = count_of(variables);
    const char *words[count + 7];
    memcpy(words, (const char *[]){BUNDLE "/ld.so", "--library-path", BUNDLE, wrapper, WRAPPER_WORD, path}, 6 * sizeof *words);
    memcpy(words + 6, arguments, (count + 1) * sizeof *words);
    how.searches = false;
    if (!starts_with(wrapper, BUNDLE "/")) return start(how, wrapper, (Words)words + 3, variables);

    /* In a container the wrapper runs on a C library of its own, beside which the image's preloads may not load. */
    const char *list = value_of(variables, "LD_PRELOAD") ?: "";
    if (variable_count > MOST_WORDS || strlen(list) > LONGEST_PRELOAD) return -1;
    char hidden[sizeof HIDDEN_PREFIX "LD_PRELOAD=" + strlen(list)];
    strcpy(stpcpy(hidden, HIDDEN_PREFIX "LD_PRELOAD="), list);
    const char *edited[variable_count + 1];
    for (size_t at = 0; at <= variable_count; at++)
        edited[at] = variables[at] && starts_with(variables[at], "LD_PRELOAD=") ? hidden : variables[at];
    return start(how, words[0], (Words)words, (Words)edited);
}

void become_the_wrapper(const char *path, Words arguments, Words variables) {
    start_the_wrapper((struct Start){0}, path, arguments, variables);
}

static bool can_take_the_hook(const char *path, enum Format format, Words variables) {
    /* ldd would list the hook among a program's libraries, and a packager would copy it. */
    bool lists_libraries = value_of(variables, "LD_TRACE_LOADED_OBJECTS");
#ifndef WATCHES
    /* These start nothing, and any preload makes them a few percent slower on a small file. */
    if (format == TAKES_THE_HOOK && (strcmp(name_of(path), "cc1") == 0 || strcmp(name_of(path), "as") == 0)) return false;
#endif
    /* After `chroot` or `setuid` the file may be out of reach. */
    return format != REFUSES_THE_HOOK && !lists_libraries && !exports_the_environment(name_of(path)) &&
           may_access(own_path, R_OK);
}

static int intercept(struct Start how, const char *file, Words arguments, Words variables) {
    /* Another library's constructor may run before the hook's. */
    if (!real_execve) find_the_real_functions();
    const char *old_list = value_of(variables, "LD_PRELOAD");
    size_t count = count_of(variables), list_length = old_list ? strlen(old_list) : 0;
    char path[PATH_MAX];
    if (!file || !find_program(file, how.searches, path)) return start(how, file, arguments, variables);
    note_that_it_starts(path);
    if (!count || count > MOST_WORDS || list_length > LONGEST_PRELOAD || was_seen_here(variables))
        return start(how, file, arguments, variables);

    enum Format format = format_of(path);
    bool has_hook = old_list && strstr(old_list, FILE_PREFIX);
    /* A build that sets a preload of its own gets the hook added. One that clears the variable is left without. */
    bool gets_hook = old_list && value_of(variables, WRAPPER) && can_take_the_hook(path, format, variables);
    char preload[sizeof "LD_PRELOAD=:" + list_length + strlen(own_path)];
    write_preload(preload, old_list ? old_list : "", gets_hook);

    const char *edited[count + 1], **next = edited;
    for (Words variable = variables; *variable; variable++) {
        if (gets_hook != has_hook && starts_with(*variable, "LD_PRELOAD=")) {
            if (preload[strlen("LD_PRELOAD=")]) *next++ = preload;
        } else if (!starts_with(*variable, SAFE_PREFIX)) {
            *next++ = safe_form_of(*variable);
        }
    }
    *next = NULL;

    size_t argument_count = count_of(arguments);
    bool is_program = format == TAKES_THE_HOOK || (format == SCRIPT && strcmp(name_of(path), "nvcc") == 0);
    if (gets_hook && is_program && argument_count && argument_count <= MOST_WORDS &&
        (is_for_the_wrapper(name_of(path), arguments, variables) || is_container_client(name_of(path), arguments, variables)) &&
        start_the_wrapper(how, path, arguments, (Words)edited) == 0)
        return 0;
    return start(how, file, arguments, (Words)edited);
}

EXPORTED int execve(const char *path, char *const arguments[], char *const variables[]) {
    return intercept((struct Start){0}, path, arguments, variables);
}

EXPORTED int execv(const char *path, char *const arguments[]) {
    return intercept((struct Start){0}, path, arguments, environ);
}

EXPORTED int execvpe(const char *file, char *const arguments[], char *const variables[]) {
    return intercept((struct Start){.searches = true}, file, arguments, variables);
}

EXPORTED int execvp(const char *file, char *const arguments[]) {
    return intercept((struct Start){.searches = true}, file, arguments, environ);
}

EXPORTED int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const arguments[], char *const variables[]) {
    return intercept((struct Start){false, true, pid, actions, attributes}, path, arguments, variables);
}

EXPORTED int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const arguments[], char *const variables[]) {
    return intercept((struct Start){true, true, pid, actions, attributes}, file, arguments, variables);
}
