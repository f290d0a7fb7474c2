"""The book, installed as ``iccl_book``. Each chapter is a Markdown file with its own experiments.

``claims`` judges their results and ``plots`` draws them, with a module for each chapter.
"""
