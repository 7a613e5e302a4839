#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 3, 0))) static void write_at(struct error *err, size_t offset,
                                                           const char *format, va_list args)
{
    int saved = errno;
    (void)vsnprintf(err->text + offset, sizeof err->text - offset, format, args);
    errno = saved;
}

int error_set(struct error *err, enum error_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    err->kind = kind;
    write_at(err, 0, format, args);
    va_end(args);
    return -1;
}

int error_errno(struct error *err, enum error_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    err->kind = kind;
    write_at(err, 0, format, args);
    va_end(args);
    return error_append(err, ": %s", strerror(errno));
}

int error_append(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    write_at(err, strlen(err->text), format, args);
    va_end(args);
    return -1;
}
