"""Run untrusted Python behind an operating-system boundary."""
