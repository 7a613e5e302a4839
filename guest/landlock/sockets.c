/*
 * TCP on a loopback that is the cell's own. A guest can have only local sockets, so port N becomes the
 * abstract socket "tcp:N", which the broker keeps in the cell's folder. The proxy for `allow_hosts` listens
 * on one of these.
 */
#include "landlock/layout.h"
#include "preload.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define PORT_FILE_PREFIX ABSTRACT_PREFIX TCP_PORT_PREFIX

enum {
    FIRST_FREE_PORT = 32768,
    FREE_PORTS = 28000,
    BIND_TRIES = 100,
    CONNECT_TRIES = 10000, /* a millisecond apart */
    REMEMBERED = 16,
};

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_in inet;
    };
    socklen_t size;
};

/* The broker binds a socket by the last part of its path, so the whole of the latest few is kept for
 * getsockname(). */
static struct {
    ino_t inode;
    struct address address;
} bound[REMEMBERED];
static atomic_uint bound_count;

static ino_t inode_of(int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 ? file.st_ino : 0;
}

int socket(int domain, int type, int protocol)
{
    bool is_tcp =
        domain == AF_INET && (type & 0xF) == SOCK_STREAM && (protocol == 0 || protocol == IPPROTO_TCP);
    return (int)syscall(SYS_socket, is_tcp ? AF_UNIX : domain, type, is_tcp ? 0 : protocol);
}

static int call_with(long number, int fd, const struct sockaddr *address, socklen_t size)
{
    HOLD_SIGNALS;
    return (int)syscall(number, fd, address, size);
}

static int call_with_port(long number, int fd, unsigned port)
{
    struct sockaddr_un local = { .sun_family = AF_UNIX };
    int size = 1 + snprintf(local.sun_path + 1, sizeof local.sun_path - 1, TCP_PORT_PREFIX "%u", port);
    return call_with(number, fd, (struct sockaddr *)&local,
                     (socklen_t)(offsetof(struct sockaddr_un, sun_path) + (size_t)size));
}

static const struct sockaddr_in *as_inet(const struct sockaddr *address, socklen_t size)
{
    return address && size >= sizeof(struct sockaddr_in) && address->sa_family == AF_INET
               ? (const void *)address
               : NULL;
}

static bool is_loopback(const struct sockaddr_in *inet)
{
    return inet->sin_addr.s_addr == INADDR_ANY || ntohl(inet->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static int bind_free_port(int fd)
{
    for (int tries = 0; tries < BIND_TRIES; tries++) {
        unsigned chance = 0;
        (void)!getrandom(&chance, sizeof chance, 0);
        int result = call_with_port(SYS_bind, fd, FIRST_FREE_PORT + chance % FREE_PORTS);
        if (result == 0 || errno != EADDRINUSE)
            return result;
    }
    return -1;
}

int bind(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
    const struct sockaddr *address = addr.__sockaddr__;
    const struct sockaddr_in *inet = as_inet(address, len);
    if (inet && !is_loopback(inet))
        return fail(EADDRNOTAVAIL);
    if (inet)
        return inet->sin_port ? call_with_port(SYS_bind, fd, ntohs(inet->sin_port)) : bind_free_port(fd);
    if (call_with(SYS_bind, fd, address, len) < 0)
        return -1;
    __typeof__(&bound[0]) place = &bound[bound_count++ % REMEMBERED];
    place->address = (struct address){ .size = len }; /* the broker has checked that it fits */
    memcpy(&place->address.local, address, len);
    place->inode = inode_of(fd);
    return 0;
}

/* The broker does not wait for a listener whose queue is full. */
int connect(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
    const struct sockaddr_in *inet = as_inet(addr.__sockaddr__, len);
    if (inet && !is_loopback(inet))
        return fail(ENETUNREACH);
    for (int tries = 0; tries < CONNECT_TRIES; tries++) {
        int result = inet ? call_with_port(SYS_connect, fd, ntohs(inet->sin_port))
                          : call_with(SYS_connect, fd, addr.__sockaddr__, len);
        if (result == 0 || errno != EAGAIN)
            return result;
        usleep(1000);
    }
    return fail(ETIMEDOUT);
}

/* `number` is that of getsockname() or getpeername(). */
static int ask(long number, int fd, struct address *address)
{
    *address = (struct address){ .size = sizeof address->local };
    return (int)syscall(number, fd, &address->any, &address->size);
}

static bool is_port(const struct address *address)
{
    return address->any.sa_family == AF_UNIX &&
           strncmp(address->local.sun_path, PORT_FILE_PREFIX, strlen(PORT_FILE_PREFIX)) == 0;
}

static struct address loopback_at(unsigned long port)
{
    return (struct address){ .inet = { AF_INET, htons((uint16_t)port), { htonl(INADDR_LOOPBACK) } },
                             .size = sizeof(struct sockaddr_in) };
}

/* A client's end has no name, so its port is made up. */
static int give_name(long number, int fd, struct sockaddr *out, socklen_t *size)
{
    struct address name, other;
    if (ask(number, fd, &name) < 0)
        return -1;
    if (is_port(&name))
        name = loopback_at(strtoul(name.local.sun_path + strlen(PORT_FILE_PREFIX), NULL, 10));
    else if (ask(number == SYS_getsockname ? SYS_getpeername : SYS_getsockname, fd, &other) == 0 &&
             is_port(&other))
        name = loopback_at(FIRST_FREE_PORT + inode_of(fd) % FREE_PORTS);
    ino_t inode = number == SYS_getsockname ? inode_of(fd) : 0;
    for (size_t i = 0; i < REMEMBERED && inode; i++)
        if (bound[i].inode == inode)
            name = bound[i].address;
    memcpy(out, &name.any, name.size < *size ? name.size : *size);
    *size = name.size;
    return 0;
}

int getsockname(int fd, __SOCKADDR_ARG addr, socklen_t *len)
{
    return give_name(SYS_getsockname, fd, addr.__sockaddr__, len);
}

int getpeername(int fd, __SOCKADDR_ARG addr, socklen_t *len)
{
    return give_name(SYS_getpeername, fd, addr.__sockaddr__, len);
}

int accept4(int fd, __SOCKADDR_ARG addr, socklen_t *addr_len, int flags)
{
    int accepted = NEXT(accept4)(fd, (struct sockaddr *)NULL, NULL, flags);
    if (accepted >= 0 && addr.__sockaddr__)
        give_name(SYS_getpeername, accepted, addr.__sockaddr__, addr_len);
    return accepted;
}

int accept(int fd, __SOCKADDR_ARG addr, socklen_t *addr_len)
{
    return accept4(fd, addr, addr_len, 0);
}

/* A guest cannot read the host's /etc/hosts. It has no IPv6, which a server would be offered first. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *req, struct addrinfo **pai)
{
    struct addrinfo hints = req ? *req : (struct addrinfo){ .ai_family = AF_UNSPEC };
    if (!name && hints.ai_family == AF_UNSPEC)
        hints.ai_family = AF_INET;
    return NEXT(getaddrinfo)(name && strcasecmp(name, "localhost") == 0 ? "127.0.0.1" : name, service,
                             req || !name ? &hints : NULL, pai);
}
