#include "untrusted/glob.h"

#include "base/strings.h"

#include <fnmatch.h>
#include <limits.h>

static const char *next_component(const char *text)
{
    text += strcspn(text, "/");
    return *text ? text + 1 : text;
}

static bool is_any_depth(const char *pattern)
{
    return text_starts(pattern, "**") && (pattern[2] == '\0' || pattern[2] == '/');
}

static bool component_matches(const char *pattern, const char *path)
{
    char one[2 * NAME_MAX + 2], name[NAME_MAX + 1];
    return text_format(one, sizeof one, "%.*s", (int)strcspn(pattern, "/"), pattern) == 0 &&
           text_format(name, sizeof name, "%.*s", (int)strcspn(path, "/"), path) == 0 &&
           (text_equal(one, name) || fnmatch(one, name, 0) == 0);
}

/* Only the latest `**` is ever widened, which is enough, and keeps the time from growing with their number.
 */
bool glob_matches(const char *pattern, const char *path)
{
    const char *retry_pattern = NULL, *retry_path = NULL;
    while (text_starts(pattern, "./"))
        pattern += 2;
    while (*path) {
        if (is_any_depth(pattern)) {
            retry_pattern = pattern = next_component(pattern);
            retry_path = path;
        } else if (*pattern && component_matches(pattern, path)) {
            pattern = next_component(pattern);
            path = next_component(path);
        } else if (retry_pattern) {
            pattern = retry_pattern;
            path = retry_path = next_component(retry_path);
        } else {
            return false;
        }
    }
    return *pattern == '\0';
}
