"""Library types that cross a pair as copies. Importing this adds them to the tables of copies.py.

The parts of a value come from the solution, so nothing here evaluates or unpickles them.
"""

import sys

from .copies import CONTAINERS, IMMUTABLES, Buffer, Container, Immutable, dict_items, fill_dict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_BUFFER_KINDS = "biufcSUmM"  # NumPy's kinds of dtype that hold no pointer


def _maker(module: str, name: str) -> "Callable[..., Any]":
    return lambda *parts: getattr(__import__(module), name)(*parts)


def _attributes(*names: str) -> "Callable[[Any], list[Any]]":
    return lambda value: [getattr(value, name) for name in names]


def _with_fold(name: str) -> "Callable[..., Any]":
    return lambda *parts: _maker("datetime", name)(*parts[:-1]).replace(fold=parts[-1])


def _split_timezone(zone: "Any") -> "list[Any]":
    return [*zone.__getinitargs__()]


def _refill(container: "Any", items: "list[Any]") -> None:
    container.clear()
    container.extend(items)


def _fill_counter(counter: "Any", items: "list[Any]") -> None:
    plain: dict[Any, Any] = {}
    fill_dict(plain, items)
    counter.clear()
    dict.update(counter, plain)  # Counter's own `update` adds


def _fill_defaultdict(mapping: "Any", items: "list[Any]") -> None:
    mapping.default_factory = items[0]
    fill_dict(mapping, items[1:])


def _fill_array(array: "Any", items: "list[Any]") -> None:
    array[:] = type(array)(array.typecode, bytes(items[0]))


def _dtype(text: str) -> "Any":
    dtype = __import__("numpy").dtype(str(text))
    if dtype.kind not in _BUFFER_KINDS:
        raise TypeError(f"an array of {dtype} cannot be copied")
    return dtype


def _from_buffer(data: bytes, dtype: "Any") -> "Any":
    numpy = __import__("numpy")
    return numpy.frombuffer(data, dtype) if dtype.itemsize else numpy.zeros(1, dtype)


def _fill_ndarray(array: "Any", items: "list[Any]") -> None:
    array[...] = _from_buffer(items[0], array.dtype).reshape(array.shape)


def _fill_objects(array: "Any", items: "list[Any]") -> None:
    for index, item in zip(__import__("numpy").ndindex(array.shape), items, strict=True):
        array[index] = item


def _split_column(column: "Any") -> "list[Any]":
    """The values of a pandas Series or Index, and its dtype."""
    dtype = column.dtype
    if isinstance(dtype, sys.modules["numpy"].dtype):
        return [column.to_numpy(), None]
    if dtype.name == "category":
        return [column.to_numpy(object), [dtype.categories, dtype.ordered]]
    return [column.to_numpy(object), str(dtype)]


def _column_dtype(array: "Any", dtype: "Any") -> "Any":
    if type(dtype) is list:
        return __import__("pandas").CategoricalDtype(*dtype)
    return array.dtype if dtype is None else str(dtype)


def _build_series(array: "Any", dtype: "Any", index: "Any", name: object) -> "Any":
    return __import__("pandas").Series(array.copy(), index, _column_dtype(array, dtype), name)


def _build_index(array: "Any", dtype: "Any", name: object, frequency: "str | None") -> "Any":
    index = __import__("pandas").Index(
        array.copy(), _column_dtype(array, dtype), name=name, tupleize_cols=False
    )
    return index if frequency is None else type(index)(index, freq=str(frequency))


def _split_frame(frame: "Any") -> "list[Any]":
    return [frame.index, frame.columns, *(_split_column(column) for _, column in frame.items())]


def _build_frame(index: "Any", names: "Any", *columns: "Any") -> "Any":
    series = {at: _build_series(array, dtype, None, None) for at, (array, dtype) in enumerate(columns)}
    frame = __import__("pandas").DataFrame(series, range(len(index)))
    frame.index, frame.columns = index, names
    return frame


_TIME = ("hour", "minute", "second", "microsecond", "tzinfo", "fold")
_INDEX = Immutable(
    lambda index: [*_split_column(index), index.name, getattr(index, "freqstr", None)], _build_index
)

IMMUTABLES.update(
    {
        "decimal.Decimal": Immutable(lambda number: [str(number)], _maker("decimal", "Decimal")),
        "fractions.Fraction": Immutable(
            _attributes("numerator", "denominator"), _maker("fractions", "Fraction")
        ),
        "datetime.date": Immutable(_attributes("year", "month", "day"), _maker("datetime", "date")),
        "datetime.time": Immutable(_attributes(*_TIME), _with_fold("time")),
        "datetime.datetime": Immutable(_attributes("year", "month", "day", *_TIME), _with_fold("datetime")),
        "datetime.timedelta": Immutable(
            _attributes("days", "seconds", "microseconds"), _maker("datetime", "timedelta")
        ),
        "datetime.timezone": Immutable(_split_timezone, _maker("datetime", "timezone")),
        "pathlib.PosixPath": Immutable(lambda path: [str(path)], _maker("pathlib", "PosixPath")),
        "pathlib.PurePosixPath": Immutable(lambda path: [str(path)], _maker("pathlib", "PurePosixPath")),
        "uuid.UUID": Immutable(lambda uuid: [uuid.hex], _maker("uuid", "UUID")),
        "numpy.generic": Immutable(
            lambda scalar: [scalar.tobytes(), scalar.dtype.str],
            lambda data, dtype: _from_buffer(data, _dtype(dtype))[0],
        ),
        "pandas.DataFrame": Immutable(_split_frame, _build_frame),
        "pandas.Series": Immutable(
            lambda series: [*_split_column(series), series.index, series.name], _build_series
        ),
        "pandas.Index": _INDEX,
        "pandas.DatetimeIndex": _INDEX,
        "pandas.TimedeltaIndex": _INDEX,
        "pandas.CategoricalIndex": _INDEX,
        "pandas.RangeIndex": Immutable(
            lambda index: [range(index.start, index.stop, index.step), index.name],
            lambda span, name: __import__("pandas").RangeIndex.from_range(span, name),
        ),
        "pandas.MultiIndex": Immutable(
            lambda index: [tuple(index.levels), [*map(list, index.codes)], list(index.names)],
            lambda levels, codes, names: __import__("pandas").MultiIndex(levels, codes, names=names),
        ),
        "pandas.Timestamp": Immutable(lambda time: [time.isoformat()], _maker("pandas", "Timestamp")),
        "pandas.Timedelta": Immutable(lambda span: [span.to_timedelta64()], _maker("pandas", "Timedelta")),
        "pandas.NaT": Immutable(lambda _: [], lambda: __import__("pandas").NaT),
        "pandas.NA": Immutable(lambda _: [], lambda: __import__("pandas").NA),
    }
)
CONTAINERS.update(
    {
        "collections.OrderedDict": Container(_maker("collections", "OrderedDict"), dict_items, fill_dict),
        "collections.Counter": Container(_maker("collections", "Counter"), dict_items, _fill_counter),
        "collections.defaultdict": Container(
            _maker("collections", "defaultdict"),
            lambda mapping: [mapping.default_factory, *dict_items(mapping)],
            _fill_defaultdict,
        ),
        "collections.deque": Container(
            _maker("collections", "deque"), list, _refill, lambda queue: [[], queue.maxlen]
        ),
        "array.array": Buffer(
            _maker("array", "array"), lambda array: [array.tobytes()], _fill_array, _attributes("typecode")
        ),
        "numpy.ndarray": Buffer(
            lambda shape, dtype: __import__("numpy").zeros(shape, _dtype(dtype)),
            lambda array: [array.tobytes()],
            _fill_ndarray,
            lambda array: [array.shape, array.dtype.str],
        ),
        "numpy.objects": Container(
            lambda shape: __import__("numpy").empty(shape, object),
            lambda array: list(array.flat),
            _fill_objects,
            _attributes("shape"),
        ),
    }
)


def name_of(value: "Any") -> "str | None":
    kind = type(value)
    library = kind.__module__.partition(".")[0]
    module = sys.modules.get(library)
    for name in ("NaT", "NA") if library == "pandas" else ():
        if value is getattr(module, name, None):
            return f"pandas.{name}"
    if getattr(module, kind.__name__, None) is not kind:
        return None
    name = f"{library}.{kind.__name__}"
    if library == "numpy" and (name == "numpy.ndarray" or isinstance(value, getattr(module, "generic", ()))):
        if value.dtype.kind not in _BUFFER_KINDS:
            return "numpy.objects" if value.dtype.kind == "O" else None
        return name if name == "numpy.ndarray" else "numpy.generic"
    return name if name in IMMUTABLES or name in CONTAINERS else None
