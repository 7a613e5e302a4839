/*
 * The modules that a template may import ahead of any job. A template holds a union of these sets, written as
 * a mask with one bit for each. A job can choose among them, and can add nothing.
 */
#pragma once

#include <stdint.h>

/* Cheapest first. The sets of the standard library come before those of packages. */
enum {
    WARM_BASICS,
    WARM_DATA,
    WARM_SYSTEM,
    WARM_PILLOW,
    WARM_NUMPY,
    WARM_SYMPY,
    WARM_PANDAS,
    WARM_MATPLOTLIB,
    WARM_SCIPY,
    WARM_SKLEARN,
    WARM_SEABORN,
    WARM_SET_COUNT
};

#define WARM_BIT(set) (UINT32_C(1) << (set))
#define WARM_STANDARD_LIBRARY (WARM_BIT(WARM_PILLOW) - 1)

struct warm_set {
    const char *package; /* the folder that must be installed, or NULL */
    uint32_t needs;      /* the other sets that come with it */
    /* Module names, with a space after each. */
    const char *asked_by; /* a job that imports one of these, or a module inside it, wants the set */
    const char *also;     /* what programs commonly import with those, or those import on first use */
};

extern const struct warm_set warm_sets[WARM_SET_COUNT];
