/* Which handler gets a request. */
#pragma once

#include "server/connection.h"

#define ROUTES_NEED_KEY "the key is missing or wrong; send it as Authorization: Bearer KEY"

/* Finds the route once the head is complete, so that an early refusal has that API's format, and is logged.
 */
void routes_identify(struct connection *connection);
/* Passes a complete request to its handler, or refuses it. */
void routes_dispatch(struct connection *connection);
