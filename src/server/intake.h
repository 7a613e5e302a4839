/* Follows each request as it arrives: finds its tenant, enforces the caps, and passes it to its route. */
#pragma once

#include "server/connection.h"

extern const struct connection_handlers intake_handlers;
