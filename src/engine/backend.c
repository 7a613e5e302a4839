#include "engine/backend.h"

#include "container/container.h"
#include "tiers/relay.h"
#include "tiers/wasm.h"

struct backend *backend_new(struct sandbox *sandbox, struct error *err)
{
    const struct options *options = sandbox_options(sandbox);
    if (text_equal(options->isolation, "container"))
        return container_new(sandbox, err);
    if (text_equal(options->isolation, "gvisor"))
        return relay_new(sandbox, &gvisor_launcher, err);
    if (text_equal(options->isolation, "microvm"))
        return relay_new(sandbox, &microvm_launcher, err);
    if (text_equal(options->isolation, "wasm"))
        return wasm_new(sandbox, err);
    error_set(err, ERROR_UNAVAILABLE, "the %s isolation is not part of this build", options->isolation);
    return NULL;
}
