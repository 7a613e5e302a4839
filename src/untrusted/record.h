/* Reading a record, which may be damaged or hostile. protocol/record.h has the format. */
#pragma once

#include "protocol/record.h"

/* False at the end, and at damage, which leaves `record->size` above zero. */
bool record_next(struct record *record, struct field *field);
/* The next field called `name`. */
bool record_find(struct record *record, const char *name, struct field *field);
/* The first field called `name`. */
bool record_field(struct record record, const char *name, struct field *field);
/* The record in the first field called `name`, or an empty one. */
struct record record_nested(struct record record, const char *name);
/* The text of the first field called `name`, or NULL. */
const char *record_text(struct record record, const char *name);
void record_texts(struct record record, const char *name, struct strings *list);
bool record_valid(struct record record);

/* Splits "text NUL rest" in two; `rest->name` is the text. False if there is no NUL. */
bool pair_split(const char *data, size_t size, struct field *rest);
