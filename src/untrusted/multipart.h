/*
 * Splits a multipart/form-data body, in place. The C libraries for MIME are made for mail, and would bring
 * GLib or a tree of copies into the confined server.
 */
#pragma once

#include "untrusted/decode.h"

/*
 * Adds a "file" pair, of file name and bytes, to the record for each part that has a file name. `type` is the
 * request's Content-Type.
 */
int multipart_read_files(const char *type, struct span body, struct buffer *record, struct error *err);
