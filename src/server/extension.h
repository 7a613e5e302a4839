/* Another server's API that has state, routes and credentials of its own. */
#pragma once

#include "server/connection.h"

struct extension {
    /* Sets the server's `extension_state`. */
    int (*start)(struct server *server, struct error *err);
    /*
     * Called once a head is complete. If the request is the extension's, it sets the connection's `routes`
     * and `write_problem`. True if the request's credentials are its own too, so that no API key is looked
     * for.
     */
    bool (*identify)(struct connection *connection);
    /* Called after every connection and supervisor has closed. */
    void (*stop)(struct server *server);
};
