/* A ClientHello that two TLS libraries might read differently, such as one with two names, is refused. */
#include "untrusted/tls_hello.h"

#include <string.h>

enum {
    RECORD_HEADER = 5,
    RECORD_HANDSHAKE = 22,
    MESSAGE_HEADER = 4,
    MESSAGE_CLIENT_HELLO = 1,
    VERSION_AND_RANDOM = 2 + 32,
    EXTENSION_SERVER_NAME = 0,
    EXTENSION_ENCRYPTED_NAME = 0xffce, /* ESNI, the abandoned draft that Encrypted Client Hello replaced */
};

struct reader {
    const uint8_t *data;
    size_t left;
};

static bool take(struct reader *from, size_t size, struct reader *out)
{
    if (size > from->left)
        return false;
    *out = (struct reader){ from->data, size };
    from->data += size;
    from->left -= size;
    return true;
}

static bool take_number(struct reader *from, size_t width, size_t *out)
{
    struct reader digits;
    if (!take(from, width, &digits))
        return false;
    *out = 0;
    for (size_t i = 0; i < width; i++)
        *out = *out << 8 | digits.data[i];
    return true;
}

/* A length of `width` bytes, then that many bytes. */
static bool take_vector(struct reader *from, size_t width, struct reader *out)
{
    size_t size;
    return take_number(from, width, &size) && take(from, size, out);
}

static bool read_name(struct reader extension, struct tls_hello *hello)
{
    struct reader list;
    struct reader name;
    size_t type;
    if (hello->has_name || !take_vector(&extension, 2, &list) || extension.left > 0)
        return false;
    if (!take_number(&list, 1, &type) || type != 0 || !take_vector(&list, 2, &name) || list.left > 0)
        return false;
    if (name.left == 0 || name.left > sizeof hello->name)
        return false;
    memcpy(hello->name, name.data, name.left);
    hello->name_size = name.left;
    hello->has_name = true;
    return true;
}

/*
 * Encrypted Client Hello passes, and the name found is then the outer one. Clients that imitate a browser
 * always send a dummy of it, which cannot be told from a real one. docs/network.md says what that allows.
 */
static bool read_extensions(struct reader list, struct tls_hello *hello)
{
    while (list.left > 0) {
        size_t type;
        struct reader extension;
        if (!take_number(&list, 2, &type) || !take_vector(&list, 2, &extension))
            return false;
        if (type == EXTENSION_SERVER_NAME && !read_name(extension, hello))
            return false;
        if (type == EXTENSION_ENCRYPTED_NAME)
            return false;
    }
    return true;
}

static bool read_hello(struct reader body, struct tls_hello *hello)
{
    struct reader field;
    /* Skips the version, the random bytes, the session id, the cipher suites and the compression methods. */
    if (!take(&body, VERSION_AND_RANDOM, &field) || !take_vector(&body, 1, &field) ||
        !take_vector(&body, 2, &field) || !take_vector(&body, 1, &field))
        return false;
    if (body.left == 0)
        return true;
    return take_vector(&body, 2, &field) && body.left == 0 && read_extensions(field, hello);
}

static enum scan read_message(struct reader message, struct tls_hello *out)
{
    struct tls_hello hello = { 0 };
    struct reader body;
    size_t type;
    if (!take_number(&message, 1, &type) || type != MESSAGE_CLIENT_HELLO)
        return SCAN_BAD;
    if (!take_vector(&message, MESSAGE_HEADER - 1, &body))
        return SCAN_MORE;
    if (message.left > 0 || !read_hello(body, &hello))
        return SCAN_BAD;
    *out = hello;
    return SCAN_DONE;
}

static enum scan take_record(struct reader *stream, struct reader *out)
{
    struct reader type_and_version;
    if (stream->left > 0 && stream->data[0] != RECORD_HANDSHAKE)
        return SCAN_BAD;
    if (!take(stream, RECORD_HEADER - 2, &type_and_version) || !take_vector(stream, 2, out))
        return SCAN_MORE;
    return type_and_version.data[1] == 3 && out->left > 0 ? SCAN_DONE : SCAN_BAD;
}

enum scan tls_hello_parse(const uint8_t *data, size_t size, struct tls_hello *out)
{
    /* A ClientHello may be split into records at any byte, even in the middle of the name. */
    uint8_t joined[TLS_HELLO_BYTES];
    size_t joined_size = 0;
    struct reader stream = { data, size < TLS_HELLO_BYTES ? size : TLS_HELLO_BYTES };
    struct reader record;
    enum scan scan;
    while ((scan = take_record(&stream, &record)) == SCAN_DONE) {
        memcpy(joined + joined_size, record.data, record.left);
        joined_size += record.left;
        scan = read_message((struct reader){ joined, joined_size }, out);
        if (scan != SCAN_MORE)
            return scan;
    }
    return size >= TLS_HELLO_BYTES ? SCAN_BAD : scan;
}
