/*
 * Every message between a client and the supervisor, and between the supervisor and a guest.
 * The protocol is private: python/hutch/_wire.py and guest/channel.py are its other speakers.
 *
 * A frame is a header and `size` bytes. Integers are little-endian. "Record" is the format of wire/record.h.
 */
#pragma once

#include <stdint.h>

#define FRAME_MAX_BYTES ((uint32_t)1 << 30)

struct frame_header {
    uint32_t size;
    uint32_t job; /* chosen by the client; unique among the live jobs of one connection */
    uint32_t type;
};

struct frame {
    struct frame_header header;
    const char *data;
};

enum message {
    /*
     * Client to supervisor. OPEN comes first, once for each Sandbox. A job starts with RUN or SESSION.
     * A job has one request outstanding at most, and each ends with RESULT, DONE or FAILED.
     */
    MSG_OPEN = 1,   /* record of options, _single_use and _default_python; answered by READY or FAILED */
    MSG_RUN,        /* record, see engine/request.h; answered by RESULT, which ends the job */
    MSG_SESSION,    /* record, as for RUN but with no program; answered by DONE */
    MSG_SNIPPET,    /* record: code, stdin, stream, and the limits of a snippet; answered by RESULT */
    MSG_WRITE_FILE, /* path, NUL, bytes; answered by DONE */
    MSG_READ_FILE,  /* path; answered by FILE, DONE */
    MSG_LIST_FILES, /* empty; answered by a FILE without bytes for each file, then DONE */
    MSG_TOOL_REPLY, /* JSON: {"value": ...} or {"type": ..., "message": ...} */
    MSG_STDIN,      /* more of an `open_stdin`, one for each STDIN_TAKEN; empty at its end */
    MSG_INTERRUPT,  /* raise KeyboardInterrupt in the guest */
    MSG_CANCEL,     /* end the job; an outstanding request is answered. Closing the connection also ends it */

    /* Supervisor to client. */
    MSG_READY =
        32,     /* record: isolation, layer..., python, image, image_digest, and each run option in force */
    MSG_FAILED, /* uint32_t error kind, then text. A session outlives only ERROR_OPTION and ERROR_NO_SUCH_FILE
                 */
    MSG_DONE,
    MSG_RESULT, /* struct outcome */
    MSG_STDOUT,
    MSG_STDERR,
    MSG_DISPLAY,     /* a checked JSON object */
    MSG_VALUE,       /* checked JSON */
    MSG_EXCEPTION,   /* record: type, message, traceback */
    MSG_FILE,        /* path, NUL, bytes */
    MSG_DENIED,      /* kind, NUL, target */
    MSG_TOOL_CALL,   /* name, NUL, checked JSON: [args, kwargs]. The guest is paused until TOOL_REPLY */
    MSG_STDIN_TAKEN, /* the guest has started, or has been given all that was sent */

    /* Both ways, and only with a tier's agent: see wire/tunnel.h. */
    MSG_TUNNEL = 56,

    /*
     * With a guest, over its control socket. It is sent RUN, SESSION, SNIPPET and TOOL_REPLY. It may send
     * DISPLAY, VALUE, EXCEPTION, TOOL_CALL and those below, as wire/guest.c allows.
     */
    MSG_GUEST_COMMAND = 64, /* to a fresh cell, before it has a program; record: arg..., env... */
    MSG_GUEST_READY,        /* the Python version; sent before any job exists */
    MSG_GUEST_EXIT,         /* one byte: the exit code */
    MSG_GUEST_DONE,         /* one byte: 0 if the snippet returned */
    MSG_GUEST_MET,          /* one byte: LIMIT_DISK or LIMIT_PROCESSES, which the kernel refused it */
};

enum status {
    STATUS_OK,
    STATUS_ERROR,
    STATUS_CRASHED,
    STATUS_TIMEOUT,
    STATUS_CPU_LIMIT,
    STATUS_MEMORY_LIMIT,
    STATUS_OUTPUT_LIMIT,
    STATUS_CANCELLED,
    STATUS_COUNT,
};

/* Bit numbers in `limits_hit`. */
enum limit {
    LIMIT_TIMEOUT,
    LIMIT_CPU_TIME,
    LIMIT_MEMORY,
    LIMIT_PROCESSES,
    LIMIT_DISK,
    LIMIT_OUTPUT,
    LIMIT_TOOL_CALLS,
    LIMIT_TOOL_SIZE,
    LIMIT_LIFETIME,
    LIMIT_NETWORK_CONNECTIONS,
    LIMIT_NETWORK_BYTES,
    LIMIT_COUNT,
};

#define OUTCOME_NONE (-1)

struct outcome {
    uint8_t status;
    uint8_t truncated;
    uint8_t session_ended;
    uint8_t unused;
    int32_t exit_code; /* or OUTCOME_NONE */
    int32_t signal;    /* or OUTCOME_NONE */
    uint32_t limits_hit;
    uint64_t wall_us;
    uint64_t cpu_us;
    uint64_t peak_memory_bytes;
};

const char *status_name(enum status status);
/* The name of the option that sets this limit. */
const char *limit_name(enum limit limit);
