#include "server/browser.h"

#include "server/reply.h"
#include "server/routes.h"

#include <event2/http.h>
#include <strings.h>

/* Browsers add these themselves, and no page can take them off. "none" is a URL that the user typed. */
static bool is_from_page(const struct connection *connection)
{
    const char *site = request_header(connection, "Sec-Fetch-Site");
    return request_header(connection, "Origin") || (site && !text_equal(site, "none"));
}

/* A page can point a name of its own at 127.0.0.1, but cannot make its origin an address or localhost. */
static bool has_foreign_name(const struct connection *connection)
{
    const char *host = request_header(connection, "Host");
    if (!host || host[0] == '[')
        return false;
    size_t size = strcspn(host, ":");
    bool is_localhost = size == strlen("localhost") && strncasecmp(host, "localhost", size) == 0;
    return !is_localhost && strspn(host, "0123456789.") != size;
}

/* An old browser sends a form with no Origin. A form cannot be JSON, or have a header of its own. */
static bool could_be_form(const struct connection *connection)
{
    return evhttp_request_get_command(connection->request) == EVHTTP_REQ_POST &&
           !request_has_type(connection, "application/json") && !request_header(connection, "X-Api-Key");
}

bool browser_refuse(struct connection *connection)
{
    const struct server *server = connection->server;
    bool is_open = server->config->keys.secrets.count == 0;
    if (is_from_page(connection))
        reply_problem(connection, PROBLEM_FORBIDDEN, "requests from web pages are refused");
    else if (is_open && server->on_loopback && has_foreign_name(connection))
        reply_problem(connection, PROBLEM_FORBIDDEN, "under --no-auth, Host must be localhost or an address");
    else if (is_open && could_be_form(connection))
        reply_problem(connection, PROBLEM_MEDIA_TYPE, "under --no-auth, send Content-Type: application/json");
    else
        return false;
    return true;
}
