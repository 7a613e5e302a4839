/* Turns the JSON body of a request to `hutch serve` into a message for a supervisor (see request.h). */
#pragma once

#include "options/options.h"
#include "untrusted/decode.h"

#define AUTO_BUILDER __attribute__((cleanup(builder_free)))

enum body_kind {
    BODY_RUN = 1 << 0,
    BODY_CALL = 1 << 1,
    BODY_SESSION = 1 << 2,
    BODY_SNIPPET = 1 << 3,
    BODY_EXEC = 1 << 4,
    BODY_OPERATION = 1 << 5,
};

struct message_builder {
    const struct limits *ceilings; /* the operator's limits */
    const char *allowed;           /* an operation's fields, with a space before and after each */
    struct buffer record;
    struct span args, kwargs;
    bool streams, has_tools;
};

/* Reads a body of hutch's own API. An unknown member is an error, and null counts as absent. */
int builder_add_body(struct message_builder *builder, enum body_kind kind, struct span object,
                     struct error *err);
/* Reads an operation's fields from a URL's query. */
int builder_add_query(struct message_builder *builder, const char *query, bool ignores_unknown,
                      struct error *err);
/* Copies a run's record that a director has made (server/grade.h), with the same ceilings as for a body. */
int builder_add_record(struct message_builder *builder, struct record run, struct error *err);
void builder_free(struct message_builder *builder);

/* These are for other servers' APIs. `name` is the JSON member's, and appears in errors. */

/* Adds a string as the field of the same name. */
int builder_add_text(struct message_builder *builder, const char *name, struct span value, struct error *err);
/* Adds an object of paths to base64. */
int builder_add_encoded_files(struct message_builder *builder, const char *name, struct span value,
                              struct error *err);
/* Sets a limit to `wanted`, or to the nearest that is allowed. */
void builder_add_clamped(struct message_builder *builder, const char *option, double wanted);
/* Checks that it is an array or an object, as `opener` says, and not too long. */
int field_check_container(const char *name, struct span value, char opener, struct error *err);
/* Reads a string that has no NUL in it. */
int field_read_name(const char *name, struct span value, struct buffer *text, struct error *err);
/* Leaves `number` as it is if the value is unset. */
int field_read_number(const char *name, struct span value, double *number, struct error *err);
