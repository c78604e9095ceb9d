"""The ClickHouse backend: pushing stores to a shared database, and reading from it."""
