#include "confine/overlay.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/strings.h"
#include "confine/advice.h"
#include "protocol/layout.h"

#include <sys/mount.h>

struct path {
    char text[160];
};

struct overlay_paths overlay_paths_of(size_t index)
{
    struct overlay_paths paths;
    text_format(paths.host, sizeof paths.host, GUEST_STAGING "/overlay-%zu", index);
    text_format(paths.copies, sizeof paths.copies, GUEST_STAGING "/copies-%zu", index);
    text_format(paths.folder, sizeof paths.folder, OVERLAY_LAYERS "/%zu", index);
    return paths;
}

static struct path layer(const struct overlay_paths *paths, const char *name)
{
    struct path path;
    text_format(path.text, sizeof path.text, "%s/%s", paths->folder, name);
    return path;
}

static bool has_copies(const struct overlay_paths *paths)
{
    return access(paths->copies, F_OK) == 0;
}

static struct path lower_setting(const struct overlay_paths *paths)
{
    struct path setting;
    if (has_copies(paths))
        text_format(setting.text, sizeof setting.text, "lowerdir=%s:%s", paths->copies, paths->host);
    else
        text_format(setting.text, sizeof setting.text, "lowerdir=%s", paths->host);
    return setting;
}

int overlay_make_folders(const struct overlay_paths *paths)
{
    static const char *const names[] = { "lower", "upper", "merged", "work" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (file_make_folders(layer(paths, names[i]).text, 0755) < 0)
            return -1;
    return 0;
}

/* A bind is better where it will do: unlike an overlay, it notices when the host replaces a file. */
int overlay_mount_lower(const struct overlay_paths *paths)
{
    const struct path target = layer(paths, "lower");
    if (!has_copies(paths))
        return mount(paths->host, target.text, NULL, MS_BIND, NULL);
    return mount("lower", target.text, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV,
                 lower_setting(paths).text);
}

int overlay_mount_merged(const struct overlay_paths *paths, const char *settings)
{
    char all[512];
    text_format(all, sizeof all, "%s,upperdir=%s,workdir=%s%s", lower_setting(paths).text,
                layer(paths, "upper").text, layer(paths, "work").text, settings);
    return mount("overlay", layer(paths, "merged").text, "overlay", MS_NOSUID | MS_NODEV, all);
}

bool overlay_needs_root(void)
{
    return advice_kernel_is_before("6.6");
}
