# Generated from src/protocol/schema.toml. Edit that, and run `make generate`.
"""Paths as a guest sees them."""

ROLLBACK_DONE = 2
GUEST_WORKSPACE = "/workspace"
# A virtual environment that hutch makes up; it also holds the agent.
GUEST_PREFIX = "/hutch"
GUEST_AGENT = "/hutch/agent"
