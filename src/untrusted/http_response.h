/* Finds the end of a response's status line with llhttp, skipping interim (1xx) responses. */
#pragma once

#include "untrusted/scan.h"

#include <llhttp.h>

void http_response_start(llhttp_t *parser);

/* Takes the next bytes. With SCAN_DONE, the line ends after `*used` of them; otherwise `*used` is `size`. */
enum scan http_response_read_status(llhttp_t *parser, const char *data, size_t size, size_t *used);
