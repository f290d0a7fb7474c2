"""The modules ``iccl.figures.<chapter>`` of version 0.1, which readers' saved notebooks import.

Each passes its arguments on to the chapter's experiments and plots. New code has no use for them.
"""
