#include "view/image.h"

#include "base/cleanup.h"
#include "base/install.h"

#include <fcntl.h>
#include <jansson.h>
#include <sys/file.h>

static int lock_manifest(struct image *image, const char *link)
{
    char manifest[PATH_MAX];
    fd_close(&image->lock_fd);
    if (!realpath(link, image->folder) ||
        text_format(manifest, sizeof manifest, "%s/image.json", image->folder) < 0)
        return -1;
    image->lock_fd = open(manifest, O_RDONLY | O_CLOEXEC);
    return image->lock_fd < 0 || flock(image->lock_fd, LOCK_SH) < 0 ? -1 : access(manifest, R_OK);
}

static int find(struct image *image, const char *reference, struct error *err)
{
    char home[PATH_MAX], link[PATH_MAX];
    if (strchr(reference, '/'))
        text_format(link, sizeof link, "%s", reference);
    else if (install_home(home) < 0 || text_format(link, sizeof link, "%s/images/%s", home, reference) < 0)
        return error_set(err, ERROR_OPTION, "image: cannot tell where images are kept; set HUTCH_HOME");
    /* A rebuild may swap the link, and remove the old folder, between our following it and our lock. */
    for (int attempt = 0; attempt < 3; attempt++)
        if (lock_manifest(image, link) == 0)
            return 0;
    if (errno != ENOENT)
        return error_errno(err, ERROR_OPTION, "image: cannot open %s", link);
    return error_set(
        err, ERROR_OPTION,
        "image: there is none called \"%s\"; see `hutch image list`, or make it with `hutch image build`",
        reference);
}

static char *copy_text(const json_t *manifest, const char *key)
{
    const char *text = json_string_value(json_object_get(manifest, key));
    return text ? strdup(text) : NULL;
}

static int read_manifest(struct image *image, struct error *err)
{
    json_auto_t *manifest = json_loadfd(image->lock_fd, 0, NULL);
    json_int_t format = json_integer_value(json_object_get(manifest, "format"));
    const json_t *preload = json_object_get(manifest, "preload");
    if (format > IMAGE_FORMAT)
        return error_set(err, ERROR_OPTION,
                         "image: %s has format %lld, which is newer than this hutch; upgrade hutch",
                         image->folder, format);
    image->name = copy_text(manifest, "name");
    image->digest = copy_text(manifest, "digest");
    image->python = copy_text(manifest, "python");
    image->rootfs = copy_text(manifest, "rootfs");
    for (size_t i = 0; i < json_array_size(preload); i++)
        if (json_is_string(json_array_get(preload, i)))
            strings_add(&image->preload, json_string_value(json_array_get(preload, i)));
    if (format < 1 || !image->name || !image->digest || !image->python)
        return error_set(err, ERROR_OPTION, "image: %s/image.json is damaged; build the image again",
                         image->folder);
    return 0;
}

struct image *image_open(const char *reference, struct error *err)
{
    struct image *image = calloc(1, sizeof *image);
    if (!image) {
        error_no_memory(err);
        return NULL;
    }
    image->lock_fd = -1;
    if (find(image, reference, err) == 0 && read_manifest(image, err) == 0)
        return image;
    image_free(image);
    return NULL;
}

void image_free(struct image *image)
{
    if (!image)
        return;
    fd_close(&image->lock_fd);
    strings_free(&image->preload);
    free(image->name);
    free(image->digest);
    free(image->python);
    free(image->rootfs);
    free(image);
}
