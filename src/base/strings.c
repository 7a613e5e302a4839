#include "base/strings.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static void adopt(struct strings *list, char *text)
{
    char **items = text ? reallocarray(list->items, list->count + 2, sizeof *items) : NULL;
    if (!items) {
        free(text);
        list->failed = true;
        return;
    }
    items[list->count++] = text;
    items[list->count] = NULL;
    list->items = items;
}

void strings_add(struct strings *list, const char *text)
{
    adopt(list, strdup(text));
}

void strings_addf(struct strings *list, const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int size = vasprintf(&text, format, args);
    va_end(args);
    adopt(list, size < 0 ? NULL : text);
}

void strings_extend(struct strings *list, const struct strings *more)
{
    for (size_t i = 0; i < more->count; i++)
        strings_add(list, more->items[i]);
}

bool strings_has(const struct strings *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (text_equal(list->items[i], text))
            return true;
    return false;
}

void strings_put_variable(struct strings *list, const char *variable)
{
    size_t name_size = strcspn(variable, "=") + 1;
    for (size_t i = 0; i < list->count; i++) {
        if (strncmp(list->items[i], variable, name_size) == 0) {
            free(list->items[i]);
            memmove(&list->items[i], &list->items[i + 1], (list->count - i) * sizeof(char *));
            list->count--;
            break;
        }
    }
    strings_add(list, variable);
}

void strings_free(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strings){ 0 };
}

int text_format(char *out, size_t size, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int needed = vsnprintf(out, size, format, args);
    va_end(args);
    if (needed >= 0 && (size_t)needed < size)
        return 0;
    errno = ENAMETOOLONG;
    return -1;
}

bool path_within(const char *path, const char *folder)
{
    size_t size = text_equal(folder, "/") ? 0 : strlen(folder);
    return strncmp(path, folder, size) == 0 && (path[size] == '\0' || path[size] == '/');
}

void path_cut_last(char *path)
{
    char *slash = strrchr(path, '/');
    *(slash ? slash : path) = '\0';
}

void path_cut_final_slashes(char *path)
{
    for (size_t size = strlen(path); size > 0 && path[size - 1] == '/'; size--)
        path[size - 1] = '\0';
}
