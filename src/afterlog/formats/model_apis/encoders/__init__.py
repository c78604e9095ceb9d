"""Encoders, which turn a stored reply back into the HTTP response that its API would give.

They are the inverse of the decoders: decoding what they give gives the stored reply.
`response.encode_reply` is the way in. Each API has a module.
"""
