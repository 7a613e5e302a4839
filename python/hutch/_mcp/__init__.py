"""The MCP server: one session, and tools that take code, commands and files, but can raise no limit."""
