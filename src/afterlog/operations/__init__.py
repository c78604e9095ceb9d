"""The use cases behind `Store`, as plain functions of a `StoreContext`."""
