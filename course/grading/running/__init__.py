"""Run one submission, and test its answers. ``docs/running-submissions.md`` explains the design.

In the grader, which holds the tests: runner, trials, sandbox, meter and outcome.
In a worker, which is not trusted: launcher, worker, notebook, statements, outputs, answers and
stand_ins.
In both: link, confinement and probe.
"""
