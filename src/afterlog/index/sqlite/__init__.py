"""The index of a store on this machine, in SQLite. It is a cache of the trace files."""
