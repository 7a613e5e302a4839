/* What the server reads out of a request's headers. The head must be complete. */
#pragma once

#include "untrusted/server_request.h"

/* Appends the key that was sent in X-Api-Key, as a bearer token, or as a Basic password. False if none was.
 */
bool headers_read_key(const struct server_request *request, struct buffer *key);
/* Appends the user's name from Basic authorization, if there is that. */
void headers_read_user(const struct server_request *request, struct buffer *name);
/* True if the body is declared as this media type. */
bool headers_declare_type(const struct server_request *request, const char *type);
/* True if a browser sent the request for a web page. */
bool headers_come_from_page(const struct server_request *request);
/* True if Host is a domain name other than localhost. */
bool headers_name_domain(const struct server_request *request);
