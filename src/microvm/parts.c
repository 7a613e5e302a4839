/* Gets a microVM's kernel, initramfs and disks from python/hutch/_tiers/_vm, which builds and caches them. */
#include "base/cleanup.h"
#include "base/install.h"
#include "base/process.h"
#include "confine/identity.h"
#include "confine/plan.h"
#include "microvm/microvm.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define ANSWER_MAX_BYTES ((size_t)64 * 1024)

/*
 * Tells the builder of one source, and sets `moved` to where the guest kernel will find it. The builder puts
 * a system path on its disk under the same name, and mounts and overlays under their numbers.
 */
static void place(const struct field *field, const struct environment *environment, size_t *mounts,
                  struct strings *command, struct buffer *moved)
{
    const char *source = plan_detail(field).data;
    bool is_overlay = text_equal(field->name, "overlay");
    if (is_overlay || text_equal(field->name, "share")) {
        strings_addf(command, "--mount=%s", source);
        if (is_overlay)
            strings_addf(command, "--overlay=%zu", *mounts);
        buffer_printf(moved, MICROVM_DISKS "/mounts/%zu", (*mounts)++);
    } else if (path_within(field->data, "/dev")) {
        buffer_add_text(moved, source);
    } else {
        bool of_image = environment->image && path_within(source, environment->image->folder);
        strings_addf(command, "--%s=%s", of_image ? "image" : "system", source);
        buffer_printf(moved, MICROVM_DISKS "/%s%s", of_image ? "image" : "system", source);
    }
}

static void move_plan(struct environment *environment, struct strings *command)
{
    struct buffer plan = { 0 };
    struct record fields = record_of(&environment->plan);
    size_t mounts = 0;
    for (struct field field; record_next(&fields, &field);) {
        AUTO_BUFFER struct buffer moved = { 0 };
        if (text_equal(field.name, "hide"))
            strings_addf(command, "--hide=%s%s", environment->root, field.data);
        if (!plan_has_source(&field)) {
            record_add(&plan, field.name, field.data, field.size);
            continue;
        }
        place(&field, environment, &mounts, command, &moved);
        record_add_pair(&plan, field.name, field.data, moved.data, moved.size);
        plan.failed |= moved.failed;
    }
    buffer_free(&environment->plan);
    environment->plan = plan;
}

static void write_command(const struct microvm_paths *paths, const struct kernel_setting *setting,
                          struct strings *command)
{
    char python[PATH_MAX], self[PATH_MAX] = "";
    install_python(python);
    strings_add(command, setting->client_python ? setting->client_python : python);
    /* Not -m, which would look in the working folder first: a guest's files may have been saved there. */
    strings_add(command, "-c");
    strings_add(command, "import sys; sys.path[:] = filter(None, sys.path); "
                         "from hutch._tiers._vm.build import main; sys.exit(main(sys.argv[1:]))");
    strings_addf(command, "--folder=%s", paths->folder);
    strings_addf(command, "--monitor=%s", setting->options->monitor);
    command->failed |= readlink(PROCESS_SELF, self, sizeof self - 1) < 0;
    strings_addf(command, "--hutch=%s", self);
    strings_addf(command, "--python=%s", setting->environment->interpreter.executable);
    strings_addf(command, "--library=%s", setting->environment->interpreter.name);
    strings_addf(command, "--user=%d", IDENTITY_IN_OWN_KERNEL);
    if (*setting->environment->root)
        strings_add(command, "--rootfs");
    move_plan(setting->environment, command);
}

/* Its exit code is an error's kind, and then the answer is the error's text. */
static int run_builder(const struct strings *command, struct buffer *answer, struct error *err)
{
    AUTO_CLOSE int out_fd = memfd_create("answer", MFD_CLOEXEC);
    AUTO_CLOSE int log_fd = memfd_create("log", MFD_CLOEXEC);
    int status = 0;
    if (out_fd < 0 || log_fd < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot prepare the microVM's builder");
    pid_t pid = process_spawn(command->items[0], command->items, environ,
                              &(struct fds){ { -1, out_fd, log_fd }, 3 }, err);
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return -1;
    int fd = lseek(out_fd, 0, SEEK_END) > 0 ? out_fd : log_fd;
    lseek(fd, 0, SEEK_SET);
    buffer_read_all(answer, fd, ANSWER_MAX_BYTES);
    if (fd == log_fd)
        return error_set(
            err, ERROR_UNAVAILABLE, "%s could not build the microVM's disks; is hutch installed for it?\n%s",
            command->items[0], buffer_text(answer) + (answer->size > 700 ? answer->size - 700 : 0));
    if (status == 0)
        return 0;
    return error_set(err, WEXITSTATUS(status) == ERROR_UNAVAILABLE ? ERROR_UNAVAILABLE : ERROR_SANDBOX, "%s",
                     buffer_text(answer));
}

/* The answer is a path for each part and then a word for `needs_one_thread`, each ended by a NUL. */
static int take_paths(struct microvm_paths *paths, const struct buffer *answer, struct fds *locks,
                      struct error *err)
{
    size_t at = 0;
    for (enum microvm_part part = 0; part < PART_COUNT; part++) {
        char *path = paths->path[part];
        if (at >= answer->size || text_format(path, PATH_MAX, "%s", answer->data + at) < 0)
            return error_set(err, ERROR_SANDBOX, "the microVM's builder is from another version of hutch");
        at += strlen(path) + 1;
        if (part < PART_KERNEL || !*path)
            continue;
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        fds_add(locks, fd);
        if (fd < 0 || flock(fd, LOCK_SH) < 0)
            return error_errno(err, ERROR_SANDBOX, "cannot open %s", path);
    }
    paths->needs_one_thread = at < answer->size && answer->data[at] != '\0';
    return 0;
}

int parts_build(struct microvm_paths *paths, const struct kernel_setting *setting, struct fds *locks,
                struct error *err)
{
    AUTO_STRINGS struct strings command = { 0 };
    AUTO_BUFFER struct buffer answer = { 0 };
    char home[PATH_MAX];
    if (install_home(home) < 0 || text_format(paths->folder, PATH_MAX, "%s/microvm", home) < 0)
        return error_set(err, ERROR_UNAVAILABLE,
                         "cannot tell where the microVM's kernel is kept; set HUTCH_HOME");
    write_command(paths, setting, &command);
    if (command.failed || setting->environment->plan.failed)
        return error_no_memory(err);
    return run_builder(&command, &answer, err) < 0 ? -1 : take_paths(paths, &answer, locks, err);
}
