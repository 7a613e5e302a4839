#include "protocol/warm_sets.h"

#include <stddef.h>

#define BASICS WARM_BIT(WARM_BASICS)
#define DATA (BASICS | WARM_BIT(WARM_DATA))
#define SYSTEM (DATA | WARM_BIT(WARM_SYSTEM))
#define NUMPY (DATA | WARM_BIT(WARM_NUMPY))
#define SCIPY (SYSTEM | WARM_BIT(WARM_NUMPY) | WARM_BIT(WARM_SCIPY))
#define PILLOW WARM_BIT(WARM_PILLOW)

/* tests/warm compares each of these with plain Python. docs/warm.md lists them. */
/* clang-format off */
const struct warm_set warm_sets[WARM_SET_COUNT] = {
    [WARM_BASICS] = { NULL, 0,
        "__future__ typing collections itertools functools operator math re heapq bisect string random copy "
        "enum contextlib types warnings keyword numbers array json ",
        "collections.abc " },
    [WARM_DATA] = { NULL, BASICS,
        "dataclasses datetime decimal fractions statistics pathlib csv textwrap pprint traceback inspect ast "
        "struct base64 binascii cmath unicodedata calendar weakref glob fnmatch graphlib difflib urllib.parse "
        "importlib ",
        "_strptime locale encodings.ascii encodings.latin_1 encodings.utf_8_sig " },
    [WARM_SYSTEM] = { NULL, DATA,
        "unittest asyncio logging argparse subprocess threading queue signal select socket tempfile shutil "
        "hashlib hmac secrets uuid pickle sqlite3 zipfile gzip zlib platform timeit concurrent html ",
        "unittest.mock concurrent.futures concurrent.futures.thread importlib.util " },

    [WARM_PILLOW] = { "PIL", DATA, "PIL ",
        "PIL.Image PIL.ImageDraw PIL.ImageFont PIL.ImageFilter PIL.ImageOps PIL.PngImagePlugin "
        "PIL.JpegImagePlugin PIL.BmpImagePlugin PIL.GifImagePlugin PIL.PpmImagePlugin " },
    [WARM_NUMPY] = { "numpy", DATA, "numpy ", "numpy.random numpy.fft numpy.ma numpy.typing " },
    [WARM_SYMPY] = { "sympy", DATA, "sympy ", "sympy.abc sympy.tensor.tensor sympy.combinatorics " },
    [WARM_PANDAS] = { "pandas", NUMPY, "pandas ",
        "numpy.rec pandas.io.formats.string pandas.io.formats.csvs pandas.io.formats.html "
        "pandas.core.reshape.reshape pandas.core.methods.to_dict " },
    [WARM_MATPLOTLIB] = { "matplotlib", NUMPY | PILLOW, "matplotlib ",
        "matplotlib.pyplot matplotlib.backends.backend_agg " },
    [WARM_SCIPY] = { "scipy", SYSTEM | WARM_BIT(WARM_NUMPY), "scipy ",
        "scipy.linalg scipy.special scipy.sparse scipy.optimize scipy.integrate scipy.interpolate scipy.stats "
        "scipy.signal " },
    [WARM_SKLEARN] = { "sklearn", SCIPY, "sklearn ",
        "sklearn.preprocessing sklearn.metrics sklearn.model_selection sklearn.linear_model sklearn.tree "
        "sklearn.ensemble sklearn.cluster sklearn.decomposition sklearn.pipeline sklearn.datasets " },
    [WARM_SEABORN] = { "seaborn", NUMPY | PILLOW | WARM_BIT(WARM_PANDAS) | WARM_BIT(WARM_MATPLOTLIB),
        "seaborn ", "" },
};
/* clang-format on */
