/* What the E2B routes read out of a client's request, or out of a guest's checked JSON. */
#pragma once

#include "untrusted/server_fields.h"

/* The Connect protocol puts a byte of flags, and the size, before each message of a stream. */
#define CONNECT_PREFIX_BYTES 5

/* Takes the next message, which must be a JSON object, off the front of a Connect stream. */
int e2b_next_message(char **stream, size_t *size, struct span *object, struct error *err);
/* Rewrites a URL's query as a JSON object of strings, which is kept in `json`. */
int e2b_read_query(const char *query, struct buffer *json, struct span *object, struct error *err);
/* Appends the absolute form of a path, with no "." or "..". A relative one, and "~", start at `home`. */
void e2b_resolve_path(const char *home, const char *path, struct buffer *resolved);
/* The same for a JSON string. One that is unset stands for `home`. */
int e2b_read_path(const char *name, struct span value, const char *home, struct buffer *resolved,
                  struct error *err);
/* Leaves `number` as it is if the value is unset. A string of digits will do. */
int e2b_read_whole(const char *name, struct span value, uint64_t max, uint64_t *number, struct error *err);
/* Checks that it is an object of strings. */
int e2b_check_strings(const char *name, struct span object, struct error *err);
/* Reads an RFC 3339 time, as milliseconds since 1970. Leaves `time_ms` as it is if the value is unset. */
int e2b_read_time(const char *name, struct span value, uint64_t *time_ms, struct error *err);
/* Turns a list's `metadata` parameter into a record of names and values. */
int e2b_read_filter(struct span value, struct buffer *record, struct error *err);
/* True if the metadata, which is empty or an object of strings, has each of that record's pairs. */
bool e2b_passes_filter(struct span metadata, struct record filter);
/* A Connect-Timeout-Ms header, which may be NULL. 0 for none. */
uint64_t e2b_read_timeout_us(const char *header);

/* These give an empty text, or `fallback`, for whatever is not as expected. */

/* A string that is not Unicode, such as the name of a file that is not UTF-8, keeps its escapes. */
const char *e2b_guest_text(struct span object, const char *name, struct buffer *text);
double e2b_guest_number(struct span object, const char *name, double max, double fallback);
