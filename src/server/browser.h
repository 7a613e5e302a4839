/* Keeps web pages from using a server that their visitor's browser can reach. */
#pragma once

#include "server/connection.h"

/* Answers the request, and returns true, if a page could have made it. */
bool browser_refuse(struct connection *connection);
