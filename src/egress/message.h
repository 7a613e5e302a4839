/* What the supervisor and the proxy say to each other: one struct in each packet of a SOCK_SEQPACKET pair. */
#pragma once

#include "egress/endpoint.h"

enum egress_kind {
    /* To the proxy. */
    EGRESS_CONNECTION = 1, /* carries a stream socket whose other end is the job's guest */
    EGRESS_RENEW,          /* a new snippet begins: the job's allowances start again */
    EGRESS_END,            /* close all of the job's connections */
    /* From the proxy, always before the guest can see the effect. */
    EGRESS_READY,
    EGRESS_FAILED, /* in place of READY */
    EGRESS_DENIED,
    EGRESS_CONNECTION_LIMIT,
    EGRESS_BYTE_LIMIT,
};

struct egress_message {
    uint64_t job;
    uint32_t kind;
    char text[ENDPOINT_TEXT_SIZE]; /* the target of DENIED, or the reason for FAILED */
};
