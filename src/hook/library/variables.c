/* Reads and writes environments. `getenv` will not do: bash replaces it with one of its own. */
#include "hook.h"

size_t count_of(Words words) {
    size_t count = 0;
    while (words && words[count]) count++;
    return count;
}

bool starts_with(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }

/* NULL if the variable is missing or empty. */
const char *value_of(Words variables, const char *name) {
    size_t length = strlen(name);
    for (; variables && *variables; variables++) {
        const char *variable = *variables;
        if (*variable == *name && strncmp(variable, name, length) == 0 && variable[length] == '=')
            return variable[length + 1] ? variable + length + 1 : NULL;
    }
    return NULL;
}

/* Whether the wrapper has already seen the program that this process is, or is about to become. */
bool was_seen_here(Words variables) {
    const char *digit = value_of(variables, SEEN);
    if (!digit) return false;
    unsigned long pid = 0;
    for (; *digit; digit++) pid = pid * 10 + (unsigned long)(*digit - '0');
    return pid == (unsigned long)getpid();
}

/* Given `MAX_JOBS=6` in a process that has `BUILDPREP_HOOK_SAFE_MAX_JOBS=6:MAX_JOBS=2`, returns `MAX_JOBS=2`. */
const char *safe_form_of(const char *assignment) {
    size_t length = strlen(assignment);
    for (Words own = environ; own && *own; own++) {
        if (**own != *SAFE_PREFIX || !starts_with(*own, SAFE_PREFIX)) continue;
        const char *raised = *own + strlen(SAFE_PREFIX);
        if (strncmp(raised, assignment, length) == 0 && raised[length] == ':') return raised + length + 1;
    }
    return assignment;
}

/* Writes `LD_PRELOAD=` with the others' libraries of `old_list`, and then the hook if it is wanted. */
void write_preload(char *assignment, const char *old_list, bool with_hook) {
    char *list = stpcpy(assignment, "LD_PRELOAD="), *end = list;
    for (const char *entry = old_list; *entry;) {
        size_t length = strcspn(entry, ": ");
        if (length && !memmem(entry, length, FILE_PREFIX, strlen(FILE_PREFIX))) {
            if (end != list) *end++ = ':';
            end = mempcpy(end, entry, length);
        }
        entry += length + (entry[length] != '\0');
    }
    if (with_hook) {
        if (end != list) *end++ = ':';
        end = stpcpy(end, own_path);
    }
    *end = '\0';
}
