"""Deriving tool steps from the messages, for a program that records only its model calls.

A reply asks for a tool, and a later request brings the result. The step lasts from the one to the
other, so the tools that one reply asked for all have the same times.
"""
