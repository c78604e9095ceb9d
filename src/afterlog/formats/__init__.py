"""Readers that turn other programs' files into records, and the OTLP exporter."""
