"""The reading operations: one module for each, with a request type, a result type and a function.

Every function here that is marked with `@operation` is also an MCP tool and an HTTP route.
"""
