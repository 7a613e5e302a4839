#include "environment/image.h"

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
    /* A rebuild may swap the link, and remove the old folder, after we have followed the link and before we
     * have the lock. */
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

static void copy_texts(const json_t *array, struct strings *texts)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_is_string(json_array_get(array, i)))
            strings_add(texts, json_string_value(json_array_get(array, i)));
}

/* Format 2 holds an unpacked container image. Returns false if it is not described. */
static bool read_base(struct image *image, const json_t *base)
{
    char rootfs[PATH_MAX];
    json_t *env = json_object_get(base, "env");
    for (void *at = json_object_iter(env); at; at = json_object_iter_next(env, at))
        if (json_is_string(json_object_iter_value(at)))
            strings_addf(&image->variables, "%s=%s", json_object_iter_key(at),
                         json_string_value(json_object_iter_value(at)));
    copy_texts(json_object_get(base, "folders"), &image->folders);
    if (text_format(rootfs, sizeof rootfs, "%s/rootfs", image->folder) == 0)
        image->rootfs = strdup(rootfs);
    return json_is_object(env) && image->rootfs && !image->variables.failed && !image->folders.failed;
}

static int read_manifest(struct image *image, struct error *err)
{
    json_auto_t *manifest = json_loadfd(image->lock_fd, 0, NULL);
    json_int_t format = json_integer_value(json_object_get(manifest, "format"));
    if (format > IMAGE_FORMAT)
        return error_set(err, ERROR_OPTION,
                         "image: %s has format %lld, which is newer than this hutch; upgrade hutch",
                         image->folder, format);
    image->name = copy_text(manifest, "name");
    image->digest = copy_text(manifest, "digest");
    image->python = copy_text(manifest, "python");
    copy_texts(json_object_get(manifest, "preload"), &image->preload);
    if (format == 1)
        image->rootfs = copy_text(manifest, "rootfs");
    if (format < 1 || !image->name || !image->digest || !image->python ||
        (format == 2 && !read_base(image, json_object_get(manifest, "base"))))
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
    strings_free(&image->variables);
    strings_free(&image->folders);
    free(image->name);
    free(image->digest);
    free(image->python);
    free(image->rootfs);
    free(image);
}
