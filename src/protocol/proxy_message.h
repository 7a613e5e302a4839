/* What the supervisor and the proxy say to each other: one struct in each packet of a SOCK_SEQPACKET pair. */
#pragma once

#include <stdint.h>

#define PROXY_TEXT_BYTES 260 /* holds any HOST:PORT */

enum proxy_kind {
    /* To the proxy. */
    PROXY_CONNECTION = 1, /* carries a stream socket whose other end is the job's guest */
    PROXY_RENEW,          /* a new snippet begins: the job's allowances start again */
    PROXY_END,            /* close all of the job's connections */
    /* From the proxy, always before the guest can see the effect. */
    PROXY_READY,
    PROXY_FAILED, /* in place of READY */
    PROXY_DENIED,
    PROXY_MET_CONNECTION_LIMIT,
    PROXY_MET_BYTE_LIMIT,
};

struct proxy_message {
    uint64_t job;
    uint32_t kind;
    char text[PROXY_TEXT_BYTES]; /* the target of DENIED, or the reason for FAILED */
};
