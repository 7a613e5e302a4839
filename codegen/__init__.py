"""Writes the protocol's and the options' values into the C, Python and JavaScript sources, and the docs."""
