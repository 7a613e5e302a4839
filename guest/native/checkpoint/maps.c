#include "native/checkpoint/checkpoint.h"

#include <sys/sysmacros.h>

char *maps_next_line(struct maps *maps)
{
    for (;;) {
        char *line = maps->bytes + maps->at, *end = memchr(line, '\n', maps->size - maps->at);
        if (end) {
            *end = '\0';
            maps->at = (size_t)(end + 1 - maps->bytes);
            return line;
        }
        memmove(maps->bytes, line, maps->size -= maps->at);
        maps->at = 0;
        errno = 0;
        ssize_t got = read(maps->fd, maps->bytes + maps->size, sizeof maps->bytes - maps->size);
        if (got <= 0)
            return NULL;
        maps->size += (size_t)got;
    }
}

/* Such a line is "7f00-7f10 r-xp 00001000 fe:00 1234    /usr/lib/libc.so.6". */
bool maps_parse(char *line, struct mapping *mapping)
{
    char *at;
    mapping->start = strtoull(line, &at, 16);
    if (*at != '-')
        return false;
    mapping->end = strtoull(at + 1, &at, 16);
    mapping->protection =
        (at[1] == 'r' ? PROT_READ : 0) | (at[2] == 'w' ? PROT_WRITE : 0) | (at[3] == 'x' ? PROT_EXEC : 0);
    mapping->is_shared = at[4] == 's';
    mapping->offset = strtoull(at + 5, &at, 16);
    unsigned major = (unsigned)strtoul(at, &at, 16);
    mapping->device = makedev(major, (unsigned)strtoul(at + 1, &at, 16));
    mapping->inode = strtoull(at, &at, 10);
    mapping->path = at + strspn(at, " ");
    return true;
}
