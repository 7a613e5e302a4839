/* The `hutch` program is also each of hutch's own processes. Its first argument says which. */
#pragma once

#define SUPERVISOR_COMMAND "internal-supervisor"
#define SPAWNER_COMMAND "internal-spawner"
#define PROXY_COMMAND "internal-proxy"
#define PLAIN_PROXY_COMMAND "internal-plain-proxy" /* which makes no namespaces */
#define AGENT_COMMAND "internal-agent"             /* the supervisor inside gVisor or a microVM */
#define MICROVM_INIT_COMMAND "internal-microvm-init"
