/* Runs in each process before its `main`. */
#include "hook.h"
#include <errno.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

/* Only a governor that somebody has stopped takes this long. */
#define LONGEST_WAIT_SECONDS 10

/* Only glibc has this, and only glibc gives a constructor the program's arguments. */
extern const char *gnu_get_libc_version(void) __attribute__((weak));

/* The governor closes the connection once it has seen this stage, and has paused it if it is to wait. */
static void wait_for_the_governor(const char *socket_path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!socket_path || strlen(socket_path) >= sizeof address.sun_path) return;
    strcpy(address.sun_path, socket_path);
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection < 0) return;
    struct timeval patience = {.tv_sec = LONGEST_WAIT_SECONDS};
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    char nothing;
    if (connect(connection, (struct sockaddr *)&address, sizeof address) == 0) recv(connection, &nothing, 1, 0);
    close(connection);
}

/* The path by which the program was started, which a link such as a virtual environment's python depends on.
 * For an interpreter that path is the script's, so there it is the executable's own. */
static const char *path_as_started(const char *executable) {
    const char *started = (const char *)getauxval(AT_EXECFN);
    char real[PATH_MAX];
    /* In the wrapper, /proc/self/exe would be the wrapper. */
    bool is_of_this_process = started && (starts_with(started, "/proc/") || starts_with(started, "/dev/fd/"));
    return started && !is_of_this_process && realpath(started, real) && strcmp(real, executable) == 0 ? started : executable;
}

/* From here on, the programs that this one starts are treated like any others. */
static void forget_that_it_was_seen(void) {
    char **kept = environ;
    for (char **variable = environ; *variable; variable++)
        if (!starts_with(*variable, SEEN "=")) *kept++ = *variable;
    *kept = NULL;
}

/* `system` and `popen` start their shell where `exec.c` does not see it, with a builder's raised job count. */
static void take_the_safe_job_counts(void) {
    for (char **variable = environ; *variable; variable++) *variable = (char *)safe_form_of(*variable);
}

static void catch_this_program(int argument_count, Words arguments) {
    char executable[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", executable, sizeof executable - 1);
    if (length <= 0) return;
    executable[length] = '\0';
    const char *name = name_of(executable);
    bool has_arguments = gnu_get_libc_version && argument_count > 0;
    if (has_arguments) note_this_program(executable, arguments);
    bool is_wanted = has_arguments && (is_for_the_wrapper(name, arguments, environ) ||
                                       is_host_compile(name, arguments, environ) || is_builder(name, arguments, environ) ||
                                       is_container_client(name, arguments, environ));
    if (was_seen_here(environ)) {
        /* A launcher such as valgrind's may come between the wrapper and the program that it has seen. */
        if (is_wanted || strcmp(name_of((const char *)getauxval(AT_EXECFN)), "nvcc") == 0) forget_that_it_was_seen();
    } else if (is_large_stage(name)) {
        wait_for_the_governor(value_of(environ, STAGES));
    } else if (is_wanted) {
        become_the_wrapper(path_as_started(executable), arguments, environ);
    } else if (strcmp(name_of((const char *)getauxval(AT_EXECFN)), "sh") == 0) {
        take_the_safe_job_counts();
    }
}

__attribute__((constructor)) static void start(int argument_count, char **arguments) {
    int earlier_errno = errno;
    find_the_real_functions();
    catch_this_program(argument_count, arguments);
    errno = earlier_errno;
}
