/* Generated from src/protocol/schema.toml. Edit that, and run `make generate`. */
/* clang-format off */
/*
 * Every message between a client and the supervisor, and between the supervisor and a guest. A frame is a
 * header and `size` bytes. Integers are little-endian. A "record" is described in protocol/record.h, and
 * "name..." is a field that may repeat.
 */
#pragma once

#include <stdint.h>

#define FRAME_MAX_BYTES UINT32_C(1073741824)
#define OUTCOME_NONE (-1)

enum message {
    /*
     * From a client to the supervisor. OPEN comes first, once for each Sandbox. A job starts with RUN,
     * SESSION or OPERATION. It has at most one request outstanding, and the answer ends with RESULT, DONE or
     * FAILED.
     */
    MSG_OPEN = 1, /* Record of options, _single_use and _default_python. Answered by READY or FAILED. */
    MSG_RUN = 2, /* Record; see untrusted/request.h. Answered by RESULT, which ends the job. */
    /*
     * Record, as for RUN but with no program, and with a random `name` for its operations to use. Answered by
     * DONE.
     */
    MSG_SESSION = 3,
    MSG_SNIPPET = 4, /* Record: code, stdin, stream, and a snippet's limits. Answered by RESULT. */
    /*
     * Record; see untrusted/operation.h. It starts a job of its own. Answered by RESULT, which ends that job.
     */
    MSG_OPERATION = 5,
    MSG_TOOL_REPLY = 6, /* JSON: {"value": ...} or {"type": ..., "message": ...}. */
    /* More input for a run with `open_stdin`, one for each STDIN_TAKEN. Empty at the end of the input. */
    MSG_STDIN = 7,
    MSG_INTERRUPT = 8, /* Raise KeyboardInterrupt in the guest. */
    /* End the job, and answer any outstanding request. Closing the connection also ends the job. */
    MSG_CANCEL = 9,
    /*
     * Record: first and second, each a RUN's record, and second_job, the number of the second. Each run is
     * answered as a RUN is. See supervisor/pair.h.
     */
    MSG_PAIR = 10,
    MSG_FORGET = 11, /* Record: checkpoint. It frees that, and is no job. Answered by DONE. */

    /* From the supervisor to a client. */
    /*
     * Record: isolation, layer..., python, image, image_digest, concurrency, checkpoints (if it can have
     * any), the limits in force, and notice... (sentences about the set-up that the user should see).
     */
    MSG_READY = 32,
    /* A uint32_t error kind, then text. It ends a session, unless error_spares_session() says otherwise. */
    MSG_FAILED = 33,
    MSG_DONE = 34, /* Empty. */
    MSG_RESULT = 35, /* A struct outcome. */
    MSG_STDOUT = 36, /* Bytes. */
    MSG_STDERR = 37, /* Bytes. */
    MSG_DISPLAY = 38, /* A JSON object, which the supervisor has checked. */
    MSG_VALUE = 39, /* JSON, which the supervisor has checked. */
    MSG_EXCEPTION = 40, /* Record: type, message, traceback. */
    MSG_FILE = 41, /* Path, NUL, bytes. */
    MSG_DENIED = 42, /* Kind, NUL, target. */
    MSG_TOOL_CALL = 43, /* Name, NUL, checked JSON: [args, kwargs]. The guest is paused until TOOL_REPLY. */
    MSG_STDIN_TAKEN = 44, /* The guest has started, or has been given all the input sent so far. */
    /* Record, just before a RESULT that met limits: the options that would raise them, and their values. */
    MSG_LIMIT_VALUES = 45,

    /* Both ways, between the supervisor on the host and the one inside gVisor or a microVM. */
    MSG_TUNNEL = 56, /* A guest's network traffic; see untrusted/tunnel.h. */

    /*
     * Between the supervisor and a guest, over the guest's control socket. A guest is also sent RUN, SESSION,
     * SNIPPET and TOOL_REPLY, and may also send DISPLAY, VALUE, EXCEPTION and TOOL_CALL.
     * untrusted/guest_frames.c says when.
     */
    MSG_GUEST_COMMAND = 64, /* To a fresh cell: the interpreter to start. Record: arg..., env... */
    MSG_GUEST_READY = 65, /* The Python version. Sent before the guest is given a job. */
    MSG_GUEST_EXIT = 66, /* One byte: the exit code. */
    MSG_GUEST_DONE = 67, /* One byte: 0 if the snippet returned, 1 if it raised. */
    /*
     * One byte, LIMIT_DISK, LIMIT_PROCESSES or LIMIT_OUTPUT: the guest met that limit. For the last, it has
     * shortened a value.
     */
    MSG_GUEST_MET = 68,
    /*
     * Text, in place of GUEST_READY or GUEST_DONE: why a preload cannot be used, or a session saved or
     * restored.
     */
    MSG_GUEST_REFUSED = 69,
    /*
     * To a session's interpreter, between snippets: start the service that performs operations. One more byte
     * follows, which carries the service's socket.
     */
    MSG_GUEST_START_SERVICE = 70,
    /* Empty. This and the next five are in protocol/checkpoint.h. A struct parts_message follows. */
    MSG_GUEST_SAVE = 71,
    /*
     * Record: lenient (leave out what cannot be kept), and path... (those in overlays that the guest has
     * touched).
     */
    MSG_GUEST_SAVE_DETAILS = 72,
    MSG_GUEST_STORE = 73, /* More bytes for the newest part. */
    MSG_GUEST_SAVED = 74, /* A uint32_t, with a bit for each earlier part that is still used. */
    MSG_GUEST_STORED = 75, /* One byte: 1 if the part has been kept. */
    MSG_GUEST_RESTORE = 76, /* Empty. A struct parts_message follows. */
    /* To a guest, before RUN. One more byte follows, which carries the file that is to be its stdin. */
    MSG_GUEST_STDIN = 77,

    /*
     * From a session's service to the supervisor. The service is sent OPERATION and CANCEL, and may also send
     * GUEST_READY, STDOUT, STDERR, VALUE and FILE. A header's `job` is the supervisor's number for the
     * operation.
     */
    /* Three bytes: the errno of a failure or 0, and a command's exit code and signal. */
    MSG_SERVICE_DONE = 80,
    MSG_SERVICE_PROCESS_ENDED = 81, /* One byte: 0. A background process has ended. */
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
    LIMIT_TOTAL_MEMORY,
    LIMIT_TOTAL_PROCESSES,
    LIMIT_COUNT,
};

struct frame_header {
    uint32_t size; /* of the bytes that follow */
    uint32_t job; /* chosen by the client; unique among the live jobs of one connection */
    uint32_t type; /* enum message */
};

struct outcome {
    uint8_t status; /* enum status */
    uint8_t truncated;
    uint8_t session_ended;
    uint8_t keeps_files; /* with `session_ended`: the job stays, so that its files can be read */
    int32_t exit_code; /* or OUTCOME_NONE */
    int32_t signal; /* or OUTCOME_NONE */
    uint32_t limits_hit; /* a bit for each enum limit */
    uint64_t wall_us;
    uint64_t cpu_us;
    uint64_t peak_memory_bytes;
    uint64_t held_memory_bytes; /* what a session still holds after a snippet; not in the public result */
    uint64_t held_processes; /* likewise */
    uint64_t rolled_back; /* one of the ROLLBACK_ constants */
};

struct frame {
    struct frame_header header;
    const char *data;
};

const char *status_name(enum status status);
/* The name of the option that sets this limit. */
const char *limit_name(enum limit limit);
