"""An empty package. requirements.txt names it first, so that pip checks the machine first."""

from runpy import run_path

from setuptools import setup

run_path("machine.py", run_name="__main__")
setup(name="iccl-preflight", version="1", py_modules=[])
