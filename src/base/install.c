#include "base/install.h"

#include "base/cleanup.h"
#include "base/process.h"
#include "base/strings.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

int install_home(char path[PATH_MAX])
{
    const char *own = getenv("HUTCH_HOME"), *data = getenv("XDG_DATA_HOME"), *home = getenv("HOME");
    if (own && *own)
        return text_format(path, PATH_MAX, "%s", own);
    if (data && *data == '/')
        return text_format(path, PATH_MAX, "%s/hutch", data);
    errno = ENOENT;
    return home && *home ? text_format(path, PATH_MAX, "%s/.local/share/hutch", home) : -1;
}

void install_python(char path[PATH_MAX])
{
    char folder[PATH_MAX] = "";
    if (readlink(PROCESS_SELF, folder, sizeof folder - 1) > 0) {
        path_cut_last(folder);
        if (text_format(path, PATH_MAX, "%s/python3", folder) == 0 && access(path, X_OK) == 0)
            return;
    }
    text_format(path, PATH_MAX, "python3");
}

/* The program is in PREFIX/bin, or in the Python package in PREFIX/lib/python3.N/site-packages. */
int install_guest_library(const char *name, char path[PATH_MAX])
{
    static const char *const places[] = { "../share/hutch", "../../../../share/hutch" };
    char folder[PATH_MAX] = "", candidate[PATH_MAX];
    if (readlink(PROCESS_SELF, folder, sizeof folder - 1) <= 0)
        return -1;
    path_cut_last(folder);
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (text_format(candidate, sizeof candidate, "%s/%s/%s", folder, places[i], name) == 0 &&
            realpath(candidate, path))
            return 0;
    return -1;
}
