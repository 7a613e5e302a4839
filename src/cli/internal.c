/* The entry points of hutch's own processes, and the only place that names every tier. */
#include "cli/internal.h"

#include "gvisor/gvisor.h"
#include "landlock/landlock.h"
#include "microvm/microvm.h"
#include "supervisor/cells/backend.h"
#include "supervisor/main.h"
#include "wasm/wasm.h"

static const struct tier tiers[] = {
    { "container", cells_prepare, "cgroup" },
    { "landlock", landlock_prepare, "cgroup", .choose_user = landlock_choose_user },
    { "wasm", wasm_prepare, "cgroup" },
    { WASM_ON_LANDLOCK_TIER, wasm_prepare_on_landlock, "cgroup",
      .choose_user = wasm_choose_user_on_landlock },
    { "gvisor", gvisor_prepare, "kernel_cgroup" },
    { "microvm", microvm_prepare, "kernel_cgroup" },
    { GVISOR_INNER_TIER, gvisor_prepare_cells, .is_unconfined = true },
    { NULL },
};

static const struct spawn_program programs[] = {
    { "factory", spawn_factory },
    { "broker", landlock_spawn_broker, .clean_up = landlock_clean_up },
    { "runsc", gvisor_spawn_runsc, gvisor_measure_runsc },
    { "gvisor_factory", gvisor_spawn_factory },
    { "monitor", microvm_spawn_monitor },
    { NULL },
};

int supervisor_main(int argc, char **argv)
{
    (void)argc, (void)argv;
    return supervisor_serve(tiers);
}

int agent_main(int argc, char **argv)
{
    (void)argc, (void)argv;
    return supervisor_serve_stream(tiers);
}

int spawner_main(int argc, char **argv)
{
    (void)argc, (void)argv;
    return spawner_serve(programs);
}
