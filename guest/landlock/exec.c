/* A program that is started with an environment of its own needs this library too, so LD_PRELOAD is put back.
 */
#include "preload.h"

#include <alloca.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define VARIABLE "LD_PRELOAD="

enum {
    VARIABLES_MAX = 4096
};

/* These are found at the start, because the child of vfork() may not take the loader's locks. */
static char own_variable[PATH_MAX];
static __typeof__(&execvpe) next_execvpe;

__attribute__((constructor)) static void find_self(void)
{
    Dl_info library;
    if (dladdr(own_variable, &library))
        (void)snprintf(own_variable, sizeof own_variable, VARIABLE "%s", library.dli_fname);
    next_execvpe = NEXT(execvpe);
}

/* The length of a list that has room for ours, or 0 if the list needs no change. */
static size_t length_with_ours(char *const variables[])
{
    size_t count = 0;
    for (; variables && variables[count]; count++)
        if (strncmp(variables[count], VARIABLE, strlen(VARIABLE)) == 0)
            return 0;
    return count < VARIABLES_MAX && own_variable[0] ? count + 2 : 0;
}

static char *const *add_ours(char *const variables[], char **room)
{
    size_t length = length_with_ours(variables);
    if (length == 0)
        return variables;
    for (size_t i = 0; i + 2 < length; i++)
        room[i] = variables[i];
    room[length - 2] = own_variable;
    room[length - 1] = NULL;
    return room;
}

#define WITH_OURS(name, variables)                                                                           \
    char **room = alloca((length_with_ours(variables) + 1) * sizeof(char *));                                \
    char *const *(name) = add_ours(variables, room)

int execve(const char *path, char *const argv[], char *const envp[])
{
    WITH_OURS(variables, envp);
    return (int)syscall(SYS_execve, path, argv, variables);
}

int execv(const char *path, char *const argv[])
{
    return execve(path, argv, environ);
}

int execvp(const char *file, char *const argv[])
{
    WITH_OURS(variables, environ);
    return next_execvpe(file, argv, variables);
}

int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *file_actions,
                const posix_spawnattr_t *attrp, char *const argv[], char *const envp[])
{
    WITH_OURS(variables, envp);
    return NEXT(posix_spawn)(pid, path, file_actions, attrp, argv, variables);
}
