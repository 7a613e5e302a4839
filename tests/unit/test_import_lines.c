#include "base/buffer.h"
#include "base/cleanup.h"
#include "protocol/warm_sets.h"
#include "untrusted/import_lines.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static struct import_hint scan(const char *source)
{
    struct import_hint hint = { 0 };
    import_lines_scan(source, strlen(source), &hint);
    return hint;
}

static void every_form_of_import_is_read(void **state)
{
    const char *sources[] = {
        "import numpy",
        "import numpy.linalg as la\n",
        "import os, sys as s, numpy\n",
        "from numpy import *\n",
        "from numpy.random import (\n    rand,\n)\n",
        "def f():\n\timport numpy\n",
        "x = 1; import numpy",
        "try: import numpy\nexcept ImportError: pass",
        "\xEF\xBB\xBFimport numpy\r\n",
        "x = 1\rimport numpy\r",
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        assert_int_equal(scan(sources[i]).wanted, WARM_BIT(WARM_NUMPY));
}

static void other_names_want_nothing(void **state)
{
    const char *sources[] = { "",
                              "import",
                              "from",
                              "import numpyro",
                              "important = numpy",
                              "from . import numpy",
                              "from mine import numpy",
                              "print('numpy')",
                              "import urllib.request" };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        assert_int_equal(scan(sources[i]).wanted, 0);
    assert_int_equal(scan("from urllib import parse").wanted, WARM_BIT(WARM_DATA));
}

static void a_program_that_could_tell_avoids_templates(void **state)
{
    (void)state;
    assert_int_equal(scan("import json").avoided, 0);
    assert_int_equal(scan("object.__subclasses__()").avoided, UINT32_MAX);
    assert_int_equal(scan("os.environ['OMP_NUM_THREADS'] = '2'").avoided, ~WARM_STANDARD_LIBRARY);
}

static void the_work_is_bounded(void **state)
{
    const char *fillers[] = { "import a\n",
                              "# a line that is long enough to pass the limit on bytes, not names\n" };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(fillers); i++) {
        AUTO_BUFFER struct buffer source = { 0 };
        for (int line = 0; line < 2000; line++)
            buffer_printf(&source, "%s", fillers[i]);
        buffer_printf(&source, "import numpy\n");
        assert_int_equal(scan(source.data).wanted, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_of_import_is_read),
        cmocka_unit_test(other_names_want_nothing),
        cmocka_unit_test(a_program_that_could_tell_avoids_templates),
        cmocka_unit_test(the_work_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
