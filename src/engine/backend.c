#include "engine/backend.h"

#include "container/container.h"

struct backend *backend_new(struct sandbox *sandbox, struct error *err)
{
    const struct options *options = sandbox_options(sandbox);
    if (options->allow_hosts.count > 0) {
        error_set(err, ERROR_UNAVAILABLE, "allow_hosts is not part of this build");
        return NULL;
    }
    if (text_equal(options->isolation, "container"))
        return container_new(sandbox, err);
    error_set(err, ERROR_UNAVAILABLE, "the %s isolation is not part of this build", options->isolation);
    return NULL;
}
