/* The look at a request's head, and the key file. */
#include "fuzz.h"

#include "server/head.h"

static void check_within(struct span part, struct span whole)
{
    assert(part.size == 0 || (part.data >= whole.data && part.data + part.size <= whole.data + whole.size));
}

static void check_key_file(struct span bytes)
{
    AUTO_BUFFER struct buffer text = { 0 };
    struct keys keys = { 0 };
    struct error err;
    buffer_add(&text, bytes.data, bytes.size);
    if (keys_parse(&keys, text.data, text.size, &err) == 0)
        for (size_t i = 0; i < keys.secrets.count; i++)
            assert(keys_find(&keys, keys.secrets.items[i], strlen(keys.secrets.items[i])) == (int)i);
    keys_free(&keys);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span all = { (const char *)data, size };
    struct keys keys = { 0 };
    struct error err;
    size_t lines;
    struct span head = { all.data, head_measure(all, &lines) };
    assert(head.size <= size && lines <= size);
    check_within(head_path(head), head);
    check_within(head_field(head, "Host"), head);
    head_body_bytes(head);

    keys_add(&keys, "tenant", "key", &err);
    if (head_find_key(head, &keys) >= 0 && !head_field(head, "Authorization").data)
        assert(memmem(head.data, head.size, "key", 3));
    keys_free(&keys);
    check_key_file(all);
    return 0;
}
