#include "server/keys.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "untrusted/decode.h"

#include <ctype.h>
#include <fcntl.h>

#define BLANKS " \t\r"

enum {
    NAME_MAX_BYTES = 64,
    FILE_MAX_BYTES = 1024 * 1024
};

static bool is_word(const char *text, size_t max_bytes)
{
    size_t size = 0;
    while (isgraph((unsigned char)text[size]))
        size++;
    return size > 0 && size <= max_bytes && text[size] == '\0';
}

int keys_add(struct keys *keys, const char *name, const char *secret, struct error *err)
{
    if (!is_word(secret, KEY_MAX_BYTES))
        return error_set(err, ERROR_OPTION, "a key is 1 to %d ASCII characters, with no space",
                         KEY_MAX_BYTES);
    if (!is_word(name, NAME_MAX_BYTES))
        return error_set(err, ERROR_OPTION, "a name is 1 to %d ASCII characters", NAME_MAX_BYTES);
    if (strings_has(&keys->secrets, secret) || strings_has(&keys->names, name))
        return error_set(err, ERROR_OPTION, "two tenants have the same key or name");
    if (keys->secrets.count == KEYS_MAX)
        return error_set(err, ERROR_OPTION, "there are more than %d keys", KEYS_MAX);
    strings_add(&keys->names, name);
    strings_add(&keys->secrets, secret);
    return keys->names.failed || keys->secrets.failed ? error_no_memory(err) : 0;
}

static char *next_word(char **line)
{
    *line += strspn(*line, BLANKS);
    if (**line == '\0' || **line == '#')
        return NULL;
    char *word = *line;
    *line += strcspn(word, BLANKS);
    if (**line != '\0')
        *(*line)++ = '\0';
    return word;
}

static int parse_line(struct keys *keys, char *line, struct error *err)
{
    const char *first = next_word(&line);
    const char *second = next_word(&line);
    char numbered[NAME_MAX_BYTES];
    if (!first)
        return 0;
    if (next_word(&line))
        return error_set(err, ERROR_OPTION, "expected KEY or NAME KEY");
    text_format(numbered, sizeof numbered, "key-%zu", keys->secrets.count + 1);
    return second ? keys_add(keys, first, second, err) : keys_add(keys, numbered, first, err);
}

int keys_parse(struct keys *keys, char *text, size_t size, struct error *err)
{
    if (strlen(text) != size)
        return error_set(err, ERROR_OPTION, "it holds a NUL character; save it as UTF-8");
    text += decode_bom_bytes(text, size);
    for (size_t number = 1; text; number++)
        if (parse_line(keys, strsep(&text, "\n"), err) < 0)
            return error_append(err, " (line %zu)", number);
    return keys->secrets.count > 0 ? 0 : error_set(err, ERROR_OPTION, "it holds no key");
}

int keys_load(struct keys *keys, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct error cause;
    if (fd < 0 || buffer_read_all(&text, fd, FILE_MAX_BYTES) < 0)
        return error_errno(err, ERROR_OPTION, "cannot read the key file %s", path);
    if (keys_parse(keys, text.data, text.size, &cause) < 0)
        return error_set(err, ERROR_OPTION, "cannot use the key file %s: %s", path, cause.text);
    return 0;
}

bool keys_equal(const char *secret, const char *guess, size_t size)
{
    size_t length = strlen(secret);
    volatile size_t difference = length ^ size;
    for (size_t i = 0; i < size; i++)
        difference |= (unsigned char)(secret[i % length] ^ guess[i]);
    return difference == 0;
}

int keys_find(const struct keys *keys, const char *guess, size_t size)
{
    int found = -1;
    for (size_t i = 0; i < keys->secrets.count && size <= KEY_MAX_BYTES; i++)
        if (keys_equal(keys->secrets.items[i], guess, size))
            found = (int)i;
    return found;
}

void keys_free(struct keys *keys)
{
    strings_free(&keys->names);
    strings_free(&keys->secrets);
}
