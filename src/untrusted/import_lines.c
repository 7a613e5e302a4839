#include "untrusted/import_lines.h"

#include "base/cleanup.h"
#include "protocol/warm_sets.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

/* The supervisor does nothing else meanwhile. */
enum {
    SCANNED_MAX_BYTES = 64 * 1024,
    NAMES_MAX = 256,
    NAME_MAX_BYTES = 96,
};

struct scan {
    const char *at, *end;
    unsigned names;
    uint32_t wanted;
};

static bool is_in_name(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '.';
}

static bool is_one_of(char byte, const char *bytes)
{
    return byte && strchr(bytes, byte);
}

static void skip(struct scan *scan, const char *bytes)
{
    while (scan->at < scan->end && is_one_of(*scan->at, bytes))
        scan->at++;
}

/* Appends the next dotted name to `name`, as far as it fits. False if there is none. */
static bool take_name(struct scan *scan, char name[NAME_MAX_BYTES])
{
    size_t size = strlen(name);
    skip(scan, " \t(");
    const char *start = scan->at;
    for (; scan->at < scan->end && is_in_name(*scan->at); scan->at++)
        if (size < NAME_MAX_BYTES - 1)
            name[size++] = *scan->at;
    name[size] = '\0';
    return scan->at > start;
}

static bool take_word(struct scan *scan, const char *word)
{
    size_t size = strlen(word);
    skip(scan, " \t");
    if ((size_t)(scan->end - scan->at) <= size || memcmp(scan->at, word, size) != 0 ||
        is_in_name(scan->at[size]))
        return false;
    scan->at += size;
    return true;
}

static bool asks_for(const struct warm_set *set, const char *name)
{
    for (const char *module = set->asked_by; *module;) {
        size_t size = strcspn(module, " ");
        if (strncmp(name, module, size) == 0 && (name[size] == '\0' || name[size] == '.'))
            return true;
        module += size + 1;
    }
    return false;
}

static void note_import(struct scan *scan, const char *name)
{
    scan->names++;
    for (unsigned set = 0; set < WARM_SET_COUNT; set++)
        if (!(scan->wanted & WARM_BIT(set)) && asks_for(&warm_sets[set], name))
            scan->wanted |= WARM_BIT(set);
}

/* `a, b.c as d`. After `from`, `package` ends with a dot. */
static void read_names(struct scan *scan, const char package[NAME_MAX_BYTES])
{
    char name[NAME_MAX_BYTES];
    do {
        memcpy(name, package, sizeof name);
        take_name(scan, name);
        note_import(scan, name);
        if (take_word(scan, "as"))
            take_name(scan, name);
        skip(scan, " \t");
    } while (scan->at < scan->end && *scan->at == ',' && ++scan->at && scan->names < NAMES_MAX);
}

static void read_statement(struct scan *scan)
{
    char package[NAME_MAX_BYTES] = "";
    if (take_word(scan, "from") && take_name(scan, package))
        package[strnlen(package, sizeof package - 2)] = '.';
    if (take_word(scan, "import"))
        read_names(scan, package);
}

static uint32_t avoided_by(const char *source, size_t size)
{
    static const struct {
        const char *word;
        uint32_t sets;
    } signs[] = {
        /* These see the classes of hidden modules, or the absence of the work that loads them. */
        { "__subclasses__", UINT32_MAX },
        { "addaudithook", UINT32_MAX },
        /* BLAS sizes its pool once, as it loads. */
        { "_NUM_THREADS", ~WARM_STANDARD_LIBRARY },
    };
    uint32_t avoided = 0;
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (memmem(source, size, signs[i].word, strlen(signs[i].word)))
            avoided |= signs[i].sets;
    return avoided;
}

/* Strings and comments are read like code: a wrong guess only costs time. */
void import_lines_scan(const char *source, size_t size, struct import_hint *hint)
{
    size = size < SCANNED_MAX_BYTES ? size : SCANNED_MAX_BYTES;
    struct scan scan = { .at = source, .end = source + size };
    skip(&scan, "\xEF\xBB\xBF");
    while (scan.at < scan.end && scan.names < NAMES_MAX) {
        read_statement(&scan);
        while (scan.at < scan.end && !is_one_of(*scan.at++, "\n\r;:"))
            continue;
    }
    hint->wanted |= scan.wanted;
    hint->avoided |= avoided_by(source, size);
}
