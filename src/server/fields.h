/* Turns a request's JSON members into a record for the supervisor (engine/request.h), under the ceilings. */
#pragma once

#include "options/options.h"
#include "server/decode.h"

#define AUTO_DRAFT __attribute__((cleanup(draft_free)))

enum form {
    FORM_RUN = 1 << 0,
    FORM_CALL = 1 << 1,
    FORM_SESSION = 1 << 2,
    FORM_SNIPPET = 1 << 3,
};

struct draft {
    const struct limits *ceilings;
    struct buffer record;
    struct span args, kwargs;
    bool streams, has_tools;
};

/* Reads a body of hutch's own API. A member that the form does not have is an error; null is omission. */
int draft_read(struct draft *draft, enum form form, struct span object, struct error *err);
void draft_free(struct draft *draft);

/* For other servers' forms. `name` is the member's, for errors. */

/* Adds a string as the field of the same name. */
int draft_add_text(struct draft *draft, const char *name, struct span value, struct error *err);
/* Adds an object of paths to base64. */
int draft_add_encoded_files(struct draft *draft, const char *name, struct span value, struct error *err);
/* Sets a limit to `wanted`, or to the nearest that is allowed. */
void draft_add_clamped(struct draft *draft, const char *option, double wanted);
/* Checks that it is an array or an object, as `opener` says, and not too long. */
int field_check_container(const char *name, struct span value, char opener, struct error *err);
/* Reads a string that has no NUL in it. */
int field_read_name(const char *name, struct span value, struct buffer *text, struct error *err);
/* Leaves `number` as it is if the value is unset. */
int field_read_number(const char *name, struct span value, double *number, struct error *err);
