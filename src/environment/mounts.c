/* The user's `mounts`. */
#include "base/cleanup.h"
#include "confine/plan.h"
#include "environment/environment.h"
#include "protocol/layout.h"
#include "untrusted/guest_frames.h"

#include <sys/stat.h>

static const char *target_fault(const struct environment *environment, const char *target, bool is_folder)
{
    static const char *const reserved[] = { "/proc", "/dev", GUEST_PREFIX };
    static const char *const scratch[] = GUEST_SCRATCH_FOLDERS;
    if (!target[0] || guest_path_fault(target + 1))
        return "is not a plain absolute path below the root";
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (path_within(target, reserved[i]))
            return "is in a folder that hutch needs";
    for (size_t i = 0; i < COUNT_OF(scratch); i++)
        if (path_within(scratch[i], target))
            return "would cover the guest's writable space; name a folder inside it";
    for (size_t i = 0; i < environment->writable.count; i++)
        if (path_within(environment->writable.items[i], target))
            return "would cover the guest's writable space; name a folder inside it";
    /* Its mount point would be taken for a file that the guest had made. */
    for (size_t i = 0; !is_folder && i < environment->overlays.count; i++)
        if (path_within(target, environment->overlays.items[i]))
            return "is in an overlay, where only a folder can be mounted";
    return NULL;
}

static int add_mount(struct environment *environment, const char *mount, struct error *err)
{
    char given[PATH_MAX], source[PATH_MAX];
    struct stat file;
    if (text_format(given, sizeof given, "%s", mount) < 0)
        return error_errno(err, ERROR_OPTION, "mounts: cannot use %.80s", mount);
    char *target = strrchr(given, ':');
    *target++ = '\0';
    path_cut_final_slashes(target);
    if (!realpath(given, source) || stat(source, &file) < 0)
        return error_errno(err, ERROR_OPTION, "mounts: cannot open %s", given);
    if (!S_ISDIR(file.st_mode) && !S_ISREG(file.st_mode))
        return error_set(err, ERROR_OPTION, "mounts: %s is neither a folder nor a regular file", given);
    const char *fault = target_fault(environment, target, S_ISDIR(file.st_mode));
    if (fault)
        return error_set(err, ERROR_OPTION, "mounts: the guest path \"%s\" %s", strrchr(mount, ':') + 1,
                         fault);
    environment_add(environment, "share", target, source);
    return 0;
}

int environment_add_mounts(struct environment *environment, const struct strings *mounts, struct error *err)
{
    if (mounts->count > PLAN_MAX_SHARES)
        return error_set(err, ERROR_OPTION, "mounts: there are more than %d", PLAN_MAX_SHARES);
    for (size_t i = 0; i < mounts->count; i++)
        if (add_mount(environment, mounts->items[i], err) < 0)
            return -1;
    return 0;
}
