"""Decoders for the HTTP APIs of models. They are pure: bytes go in, and a span's fields come out.

`routes.read_request` tells whether a request calls a model, and `reader.ReplyReader` decodes the
reply. Each API has a module. Messages keep the API's own structure, since that is exactly what the
model was told, and what it must be told again.
"""
