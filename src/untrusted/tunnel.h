/*
 * One job's connections to the proxy, carried as TUNNEL frames between a tier's kernel and the host.
 * Both ends run this code. The bytes are passed on unread, and the far end may be hostile.
 */
#pragma once

#include "untrusted/link.h"

#define TUNNEL_CHUNK_BYTES (60 * 1024)
#define TUNNEL_FRAME_MAX_BYTES (TUNNEL_CHUNK_BYTES + 8)

/* On the host, `opened` is given a socket for each new connection. Inside the kernel it is NULL. */
struct tunnel *tunnel_new(struct event_base *events, struct link *link, uint32_t job,
                          void (*opened)(void *context, int fd), void *context);
void tunnel_free(struct tunnel *tunnel);

/* Inside the kernel: takes `fd`, a guest's connection, and carries it to the host. */
void tunnel_carry(struct tunnel *tunnel, int fd);
/* Acts on a TUNNEL frame. False if the far end has broken the rules. */
bool tunnel_take(struct tunnel *tunnel, const struct frame *frame);
