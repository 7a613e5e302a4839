"""Benchmarks. Each public module here has `measure(quick: bool) -> Iterator[Row]`."""
