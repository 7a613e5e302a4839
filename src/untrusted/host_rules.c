#include "untrusted/host_rules.h"

#include <stdio.h>
#include <string.h>

const char *rule_parse(const char *text, struct rule *out)
{
    struct rule rule = { .wildcard = strncmp(text, "*.", 2) == 0 };
    const char *host = rule.wildcard ? text + 2 : text;
    if (strchr(host, '/'))
        return "a host such as example.com or example.com:8443, not a URL or a range";
    if (strchr(host, '*'))
        return "a wildcard in the form *.example.com";
    if (strpbrk(host, ", "))
        return "one host in each entry";

    /* An IPv6 address with no port may be listed without brackets. */
    char bracketed[INET6_ADDRSTRLEN + 2];
    if (strchr(host, ':') && address_parse(host, &rule.endpoint.address)) {
        (void)snprintf(bracketed, sizeof bracketed, "[%.*s]", INET6_ADDRSTRLEN - 1, host);
        host = bracketed;
    }
    const char *problem = endpoint_parse(host, strlen(host), &rule.endpoint);
    if (problem)
        return problem;
    if (rule.wildcard && rule.endpoint.is_address)
        return "a name after a wildcard, not an address";
    *out = rule;
    return NULL;
}

static bool port_matches(const struct rule *rule, uint16_t port)
{
    return rule->endpoint.port ? port == rule->endpoint.port : port == 80 || port == 443;
}

static bool host_matches(const struct rule *rule, const struct endpoint *asked)
{
    if (!rule->wildcard)
        return strcmp(asked->host, rule->endpoint.host) == 0;
    size_t size = strlen(asked->host);
    size_t suffix = strlen(rule->endpoint.host);
    return !asked->is_address && size > suffix && asked->host[size - suffix - 1] == '.' &&
           strcmp(asked->host + size - suffix, rule->endpoint.host) == 0;
}

bool rules_allow_request(const struct rules *rules, const struct endpoint *asked)
{
    for (size_t i = 0; i < rules->count; i++)
        if (host_matches(&rules->items[i], asked) && port_matches(&rules->items[i], asked->port))
            return true;
    return false;
}

bool rules_allow_address(const struct rules *rules, const struct address *address, uint16_t port)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->items[i];
        if (rule->endpoint.is_address && address_equal(&rule->endpoint.address, address) &&
            port_matches(rule, port))
            return true;
    }
    return address_is_global(address);
}

bool rules_allow_server_name(const struct endpoint *asked, const char *name, size_t size)
{
    /* Clients send no server name when the URL has an IP address. */
    if (!name)
        return asked->is_address;
    struct endpoint named;
    return !endpoint_parse(name, size, &named) && named.port == 0 && strcmp(named.host, asked->host) == 0;
}
