/* The proxy's mode of the multi-call binary. */
#pragma once

#define PROXY_COMMAND "internal-proxy"

/* What follows the command. Standard input is the socket to the supervisor. */
enum proxy_argument {
    PROXY_RESOLV_CONF = 1,
    PROXY_HOSTS_FILE,
    PROXY_CONNECTIONS,
    PROXY_BYTES,
    PROXY_FIRST_RULE,
};

int proxy_main(int argc, char **argv);
