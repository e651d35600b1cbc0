/* Stands in for make, ninja, cmake or python, under their name. It prints its arguments and its MAX_JOBS,
 * and then runs the shell line in STEP, as a builder runs a step. It gives the one in SYSTEM_STEP to `system`. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **words) {
    for (int at = 1; at < count; at++) printf("%s ", words[at]);
    printf("with %s\n", getenv("MAX_JOBS"));
    fflush(stdout);
    if (getenv("SYSTEM_STEP")) return system(getenv("SYSTEM_STEP")) != 0;
    char *step[] = {"sh", "-c", getenv("STEP"), NULL};
    return step[2] ? execvp(step[0], step) : 0;
}
