/* Finding and describing a sandbox. */
#pragma once

#include "server/e2b/state.h"
#include "untrusted/json_span.h"

#define E2B_CONTEXTS_MAX 64

/* Milliseconds since 1970. */
uint64_t e2b_now_ms(void);
/* Adds the member "name": "an RFC 3339 time". */
void e2b_add_time(struct buffer *json, const char *name, uint64_t time_ms);
/* Adds `before`, and then the value's JSON, unless the value is unset. */
void e2b_add_span(struct buffer *json, const char *before, struct span value);
void e2b_make_id(char id[E2B_ID_BYTES]);

static inline struct span e2b_span_of(const struct buffer *buffer)
{
    return (struct span){ buffer->data, buffer->size };
}

size_t e2b_context_count(const struct e2b_recipe *recipe);
struct e2b_context *e2b_context_at(const struct e2b_recipe *recipe, size_t index);
/* Copies it. False if memory ran out. */
bool e2b_add_context(struct e2b_recipe *recipe, const struct e2b_context *context);
void e2b_remove_context(struct e2b_recipe *recipe, struct e2b_context *context);
/* False if memory ran out. Either way `copy` must be freed. */
bool e2b_copy_recipe(struct e2b_recipe *copy, const struct e2b_recipe *recipe);
void e2b_free_recipe(struct e2b_recipe *recipe);

/* NULL if it has none, or that has ended. */
struct session *e2b_session(const struct e2b_sandbox *sandbox);
/* True if its session has ended by itself. */
bool e2b_has_died(const struct e2b_sandbox *sandbox);
/* It does not find one that is starting, or that has died. */
struct e2b_sandbox *e2b_find_sandbox(const struct e2b_account *account, const char *id);
const char *e2b_sandbox_home(const struct e2b_sandbox *sandbox);
const char *e2b_state_name(const struct e2b_sandbox *sandbox);
/* Adds a JSON object. */
void e2b_describe(const struct e2b_sandbox *sandbox, bool with_token, struct buffer *json);
