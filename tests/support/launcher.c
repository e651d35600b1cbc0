/* Starts a program with no help from the hook, as a static program or one in Go does.
 *
 *     launcher PROGRAM ARGUMENT..
 *
 * It stays as the program's parent, and first appends the command to `keys`, as a compiler cache would hash it.
 * Named ccache or sccache, it stands in for a static build of those. */
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

int main(int count, char **words) {
    FILE *keys = fopen("keys", "a");
    for (int at = 1; at < count; at++) fprintf(keys, "%s%c", words[at], at + 1 < count ? ' ' : '\n');
    fclose(keys);
    if (fork() == 0) {
        syscall(SYS_execve, words[1], words + 1, environ);
        _exit(127);
    }
    int status;
    wait(&status);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
