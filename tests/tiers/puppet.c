/*
 * Stands in for QEMU or Firecracker, as a kernel that a guest has taken over. A run's stdin is a series of
 * frames, and the puppet sends each back under the run's own id, or acts on it if it is one of the orders
 * below.
 */
#include "protocol/frames.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STREAM_FD = 3,
    HOG_MAX_MIB = 1024
};
enum order {
    ORDER_EXIT = 1000,
    ORDER_RAW,
    ORDER_HOG,
    ORDER_PROBE,
    ORDER_LOG,
    ORDER_COMMAND
};

static void put(int fd, const void *data, size_t size)
{
    if (size > 0 && write(fd, data, size) != (ssize_t)size)
        exit(1);
}

static void answer(uint32_t job, uint32_t type, const void *data, size_t size)
{
    put(STREAM_FD, &(struct frame_header){ (uint32_t)size, job, type }, sizeof(struct frame_header));
    put(STREAM_FD, data, size);
}

static void hog(long mebibytes)
{
    static char *volatile kept;
    for (long i = 0; i < mebibytes && i < HOG_MAX_MIB; i++)
        if ((kept = malloc(1 << 20)))
            memset(kept, 1, 1 << 20);
}

/* Names those of some harmless actions that succeed. */
static void probe(const char *decoy, char *text, size_t size)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    (void)snprintf(text, size, "%s%s%s%s", open(decoy, O_RDONLY) >= 0 ? "read " : "",
                   open(decoy, O_WRONLY) >= 0 ? "write " : "",
                   socket(AF_UNIX, SOCK_STREAM, 0) >= 0 ? "socket " : "",
                   child > 0 && wait(NULL) > 0 ? "fork " : "");
}

static void act(uint32_t job, struct frame_header header, const char *data, char **argv)
{
    char text[64];
    if (header.type == ORDER_EXIT)
        exit(0);
    if (header.type == ORDER_RAW || header.type == ORDER_LOG)
        put(header.type == ORDER_RAW ? STREAM_FD : STDERR_FILENO, data, header.size);
    if (header.type == ORDER_HOG)
        hog(strtol(data, NULL, 10));
    if (header.type == ORDER_PROBE) {
        probe(data, text, sizeof text);
        answer(job, MSG_STDOUT, text, strlen(text) + 1);
    }
    for (; header.type == ORDER_COMMAND && *argv; argv++)
        answer(job, MSG_STDOUT, *argv, strlen(*argv) + 1);
    if (header.type < ORDER_EXIT)
        answer(job, header.type, data, header.size);
}

static void play(uint32_t job, const char *record, size_t size, char **argv)
{
    const char *field = memmem(record, size, "stdin", sizeof "stdin");
    uint32_t script_size = 0;
    if (!field)
        return;
    memcpy(&script_size, field + sizeof "stdin", sizeof script_size);
    const char *script = field + sizeof "stdin" + sizeof script_size;
    for (const char *at = script; at < script + script_size;) {
        struct frame_header header;
        memcpy(&header, at, sizeof header);
        act(job, header, at + sizeof header, argv);
        at += sizeof header + header.size;
    }
}

static bool receive(void *data, size_t size)
{
    return size == 0 || recv(STREAM_FD, data, size, MSG_WAITALL) == (ssize_t)size;
}

static int serve(char **argv)
{
    static const char ready[] = "python\0\6\0\0\0003.11.0";
    static char body[1 << 22];
    for (struct frame_header header; receive(&header, sizeof header);) {
        if (header.size > sizeof body || !receive(body, header.size))
            return 1;
        if (header.type == MSG_OPEN)
            answer(0, MSG_READY, ready, sizeof ready);
        if (header.type == MSG_SESSION)
            answer(header.job, MSG_DONE, NULL, 0);
        if (header.type == MSG_RUN || header.type == MSG_SNIPPET)
            play(header.job, body, header.size, argv);
    }
    return 0;
}

/* Firecracker has the kernel's command line in a file, and connects to hutch when its guest asks it to. */
static int act_as_firecracker(char **argv)
{
    const struct sockaddr_un address = { AF_UNIX, "/tmp/vsock_1" };
    char configuration[2048] = "";
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd != STREAM_FD || connect(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        read(open("/machine/firecracker.json", O_RDONLY), configuration, sizeof configuration - 1) <= 0)
        return 1;
    if (!strstr(configuration, "microvm-init probe"))
        return serve(argv);
    put(STREAM_FD, "booted", strlen("booted"));
    return 0;
}

#ifndef VERSION
#define VERSION "1.16.1"
#endif

int main(int argc, char **argv)
{
    char text[64];
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        return puts("Puppet v" VERSION) < 0;
    if (strcmp(argv[0], "/firecracker") == 0)
        return act_as_firecracker(argv);
    if (argc == 2) { /* the control: the same probe, unconfined */
        probe(argv[1], text, sizeof text);
        return puts(text) < 0;
    }
    for (int i = 1; i < argc; i++) {
        if (!strstr(argv[i], "microvm-init probe"))
            continue;
        /* It passes the probe for KVM if its folder's name says so, and it may really open the device. */
        if (strstr(argv[0], "/boots/") && open("/dev/kvm", O_RDWR) >= 0)
            put(STREAM_FD, "booted", strlen("booted"));
        return 0;
    }
    return serve(argv);
}
