"""The folder that a sweep writes, and how to read it. Nothing here runs a cell."""
