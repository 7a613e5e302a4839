/* Generated from src/options/table.toml. Edit that, and run `make generate`. */
/* clang-format off */
/* Where the options' values are kept. Include options/options.h, not this. */
#pragma once

#include "base/strings.h"

#include <stdbool.h>
#include <stdint.h>

#define MILLI_PER_CPU 1000

enum option_type {
    OPTION_DURATION,
    OPTION_SIZE,
    OPTION_COUNT,
    OPTION_SHARE,
    OPTION_SWITCH,
    OPTION_TEXT,
    OPTION_LIST,
};

enum option_syntax {
    SYNTAX_ANY,
    SYNTAX_VARIABLE,
    SYNTAX_MODULE,
    SYNTAX_MOUNT,
    SYNTAX_FOLDER,
    SYNTAX_HOST,
};

/* Only numbers, so that a run can start from a copy of its Sandbox's. */
struct limits {
    uint64_t timeout_us;
    uint64_t cpu_time_us; /* 0: unset */
    uint64_t cpus_milli;
    uint64_t memory_bytes;
    uint64_t processes;
    uint64_t disk_bytes;
    uint64_t output_bytes;
    uint64_t tool_calls;
    uint64_t tool_size_bytes;
    uint64_t idle_timeout_us;
    uint64_t lifetime_us;
};

struct options {
    struct limits limits;
    struct strings env;
    char *isolation;
    char *image;
    char *python;
    char *rootfs;
    struct strings preload;
    struct strings mounts;
    struct strings overlays;
    char *workdir;
    struct strings writable;
    struct strings allow_hosts;
    uint64_t network_connections;
    uint64_t network_bytes;
    uint64_t concurrency; /* 0: unset */
    uint64_t total_memory_bytes; /* 0: unset */
    uint64_t total_processes; /* 0: unset */
    uint64_t checkpoint_memory_bytes; /* 0: unset */
    char *cgroup_parent;
    struct strings require;
    char *monitor;
    bool site_packages;
    bool install;
    bool warm;
    bool move_caller;
    bool fresh;
    bool emulate;
    bool explain;
};
