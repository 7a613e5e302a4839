/* A guest's file names and text: the path rules, globs, and what is shown on a terminal. */
#include "fuzz.h"

#include "untrusted/glob.h"
#include "untrusted/guest_frames.h"
#include "untrusted/record.h"
#include "untrusted/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer text = { 0 }, shown = { 0 };
    struct field rest;
    buffer_add(&text, data, size);
    text_add_printable(&shown, text.data, text.size);
    assert(utf8_valid(shown.data, shown.size) && strcspn(buffer_text(&shown), "\033\n\r") == shown.size);
    if (guest_path_fault(text.data))
        return 0;
    assert(text.data[0] != '/' && !text_starts(text.data, "../") && !strstr(text.data, "/../"));
    assert(glob_matches("**", text.data));
    if (pair_split(text.data, text.size, &rest))
        glob_matches(rest.data, text.data);
    return 0;
}
