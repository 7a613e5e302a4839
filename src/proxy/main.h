/* `hutch internal-proxy`, the command that runs a Sandbox's network proxy. */
#pragma once

/* The positions of its arguments. Standard input is the socket to the supervisor. */
enum proxy_argument {
    PROXY_RESOLV_CONF = 1,
    PROXY_HOSTS_FILE,
    PROXY_CONNECTIONS,
    PROXY_BYTES,
    PROXY_FIRST_RULE,
};

int proxy_main(int argc, char **argv);
