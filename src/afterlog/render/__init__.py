"""Answers as rows and tables of text, shared by the terminal, MCP and pytest."""
