"""The files: where they are, what may go in them, the one writer and the line reader."""
