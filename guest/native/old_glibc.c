/*
 * Since glibc 2.38, <stdlib.h> and <stdio.h> give these functions new names, for C23's binary literals. The
 * helper is also loaded in a rootfs with an older glibc, which lacks those names. So it defines them, for
 * itself only, as the functions that every glibc has. This file must not include those two headers.
 */
#include <stdarg.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the names are glibc's */
#define AS_BEFORE_C23(type, name)                                                                            \
    type name(const char *text, char **end, int base);                                                       \
    type __isoc23_##name(const char *text, char **end, int base)                                             \
    {                                                                                                        \
        return name(text, end, base);                                                                        \
    }

AS_BEFORE_C23(long, strtol)
AS_BEFORE_C23(long long, strtoll)
AS_BEFORE_C23(unsigned long, strtoul)
AS_BEFORE_C23(unsigned long long, strtoull)

int __isoc99_vsscanf(const char *text, const char *format, va_list arguments);

int __isoc23_sscanf(const char *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int count = __isoc99_vsscanf(text, format, arguments);
    va_end(arguments);
    return count;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
