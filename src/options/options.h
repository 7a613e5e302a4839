/* The one table of options. Flags, Python keywords, JSON keys and the C setter all go through it. */
#pragma once

#include "base/buffer.h"
#include "base/strings.h"
#include "wire/record.h"

#define AUTO_OPTIONS __attribute__((cleanup(options_free)))
#define MILLI_PER_CPU 1000

/* Plain numbers, so that a run starts from a copy of its Sandbox's. */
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
    char *cgroup_parent;
    struct strings preload;
    struct strings mounts;
    struct strings allow_hosts;
    struct strings require;
    uint64_t network_connections;
    uint64_t network_bytes;
    uint64_t concurrency; /* 0: the usable cores */
    bool site_packages;
    bool warm;
    bool fresh;
    bool explain;
    bool emulate;
};

enum option_type {
    OPTION_DURATION, /* stored in microseconds */
    OPTION_SIZE,
    OPTION_COUNT,
    OPTION_SHARE, /* stored in thousandths */
    OPTION_SWITCH,
    OPTION_TEXT,
    OPTION_LIST, /* setting it adds an item */
};

struct option_spec {
    const char *name;
    const char *flag;        /* without its dashes */
    const char *placeholder; /* for the value, in help */
    enum option_type type;
    size_t offset;        /* in struct options */
    const char *fallback; /* the default, or NULL */
    const char *floor, *ceiling;
    const char *help;
    /* For text and lists: NULL if the value will do, else what was expected. */
    const char *(*fault)(const char *value);
};

/* Ends with an entry whose name is NULL. */
extern const struct option_spec option_specs[];

const struct option_spec *option_find(const char *name);
/* Whether it is one of struct limits, which a run may set for itself. */
bool option_is_limit(const struct option_spec *spec);
/* The flag of such a switch turns it off. */
bool option_is_on_by_default(const struct option_spec *spec);

void options_init(struct options *options);
void options_free(struct options *options);
int options_set(struct options *options, const char *name, const char *value, struct error *err);
/* Sets each field of the record, but for those that start with an underscore. */
int options_load(struct options *options, struct record record, struct error *err);
/* Writes what options_load() reads. */
void options_save(const struct options *options, struct buffer *record);

/* The value of a duration, size, count or share, in its stored unit. */
uint64_t options_number(const struct options *options, const struct option_spec *spec);

/* These take a `spec` for which option_is_limit() holds. */
int limits_set(struct limits *limits, const struct option_spec *spec, const char *value, struct error *err);
uint64_t limits_get(const struct limits *limits, const struct option_spec *spec);
void limits_save(const struct limits *limits, struct buffer *record);

/* Checks one item of a list option, such as a run's `env`. */
int option_check_item(const struct option_spec *spec, const char *value, struct error *err);
