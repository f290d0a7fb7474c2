"""Decide which notebook each of a folder's other files came with."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import PurePosixPath
from typing import Any

from course.grading.collecting.files import File
from course.grading.collecting.sites import unnumbered
from course.grading.collecting.tables import words

MOST_BYTES, MOST_FILES = 50_000_000, 1000

#: Words of a file's name that say what it is, and not whose.
_COMMON = (
    "assignment|homework|hw|lab|pset|submission|solution|answer|report|writeup|write up|note"
    "|notebook|readme|requirement|figure|fig|plot|image|img|screenshot|data|result|output|helper"
    "|util|src|code|work|scratch|untitled|final|draft|old|new|copy|ipynb|colab|zip|question|q|v"
)

#: The students whom a path may name.
Match = Callable[[str], Sequence[Any]]


def personal(text: str, assignment: str) -> str:
    """What is left of a name without the words that any student might use."""
    common = rf"\b({re.escape(words(assignment))}|{_COMMON})s?( ?\d\d?)?\b"
    return " ".join(re.sub(common, " ", words(re.sub(r"\(\d\d?\)", " ", text))).split())


class Owners:
    """The notebooks of a folder, and which of them each other file belongs to."""

    def __init__(self, notebooks: list[File], assignment: str, match: Match | None) -> None:
        self.match = match
        self._personal = cache(partial(personal, assignment=assignment))
        self._words = cache(self._index_words)
        self._students = {each: self._student(each) for each in notebooks}
        self._by_sender, self._by_clue, self._below = (
            defaultdict[Any, list[File]](list) for _ in range(3)
        )
        for each in notebooks:
            self._by_sender[each.student].append(each)
            for depth in range(len(each.parts)):
                self._below[each.parts[:depth]].append(each)
                for clue in self._clues(each, depth, self._students[each]):
                    self._by_clue[each.parts[:depth], clue].append(each)

    def _student(self, file: File) -> str:
        found = self.match(file.path) if self.match else []
        return found[0].id if len(found) == 1 else ""

    def _clues(self, file: File, depth: int, student: str) -> list[tuple[str, str]]:
        """What files of one student may have in common."""
        stem = posixpath.splitext(file.path)[0]
        clues = {"student": student, "words": self._whose(file, depth), "stem": stem}
        return [(kind, text) for kind, text in clues.items() if text]

    def _index_words(self, folder: tuple[str, ...]) -> dict[str, list[File]]:
        """The notebooks that lie directly in a folder, by each word of their text."""
        index = defaultdict(list)
        for each in self._below[folder]:
            if each.parts[:-1] == folder:
                for word in set(re.findall(r"\w+", each.source.replace("%20", " "))):
                    index[word].append(each)
        return index

    def _depth(self, file: File) -> int:
        """That of the nearest folder above a file with a notebook somewhere in it."""
        return max((n for n in range(len(file.parts)) if self._below[file.parts[:n]]), default=0)

    def _whose(self, file: File, depth: int) -> str:
        """The words that tell a file from its neighbours at this depth."""
        name = file.parts[depth]
        stem = name if depth + 1 < len(file.parts) else PurePosixPath(name).stem
        return self._personal(stem)

    def of(self, file: File) -> list[File]:
        if file.origin:
            theirs = self._by_sender[file.student]
            same = [each for each in theirs if each.attempt == file.attempt]
            as_late = [each for each in theirs if each.late == file.late]
            return same or as_late or theirs
        depth, student = self._depth(file), self._student(file)
        folder = file.parts[:depth]

        def possible(notebooks: list[File]) -> list[File]:
            loose = [each for each in dict.fromkeys(notebooks) if not each.origin]
            return [each for each in loose if not student or self._students[each] in (student, "")]

        alike = [e for c in self._clues(file, depth, student) for e in self._by_clue[folder, c]]
        words_of_name = re.findall(r"\w+", file.parts[-1].removesuffix(".py"))
        using = min((self._words(folder)[word] for word in words_of_name), key=len, default=[])
        theirs = possible(alike + [each for each in using if each.mentions(file)])
        if theirs or not depth:
            return theirs
        everyone = self._below[folder]
        if all(self._whose(each, depth) == self._whose(everyone[0], depth) for each in everyone):
            return possible(everyone)  # one student's folder
        if self._whose(file, depth):
            return []
        return possible([each for each in everyone if each.parts[:-1] == folder])

    def entry(self, file: File) -> str:
        """The file or folder to name, when a file came with no notebook."""
        return file.origin.entry if file.origin else "/".join(file.parts[: self._depth(file) + 1])


def _name(file: File, notebook: File) -> str:
    """A file's path from its notebook, or from the folder above both. Any system can write it."""
    theirs, ours = (
        (each.origin.file or each.parts[-1] if each.origin else each.path).split("/")
        for each in (file, notebook)
    )
    while len(theirs) > 1 and len(ours) > 1 and theirs[0] == ours[0]:
        del theirs[0], ours[0]
    name = "/".join(part for part in theirs if part.strip(". "))
    name = unicodedata.normalize("NFC", re.sub(r'[\0-\x1f\\:*?"<>|\ud800-\udfff]', "_", name))
    given = unnumbered(name)
    renamed = file.origin and name not in notebook.source and given in notebook.source
    return given if renamed else name


def gather(notebook: File, files: list[File]) -> tuple[dict[str, bytes], list[str]]:
    """The files by name, as far as the limits allow, and the names of those left out."""
    nearest = sorted(
        files, key=lambda each: (-abs(each.attempt - notebook.attempt), len(each.parts))
    )
    named = {_name(each, notebook): each for each in nearest}
    folders = {str(folder) for name in named for folder in PurePosixPath(name).parents}
    kept: dict[str, bytes] = {}
    left, room = [], MOST_BYTES
    for name in sorted(named, key=lambda n: (not notebook.mentions(named[n]), named[n].size, n)):
        try:
            if name and name not in folders and named[name].size <= room and len(kept) < MOST_FILES:
                kept[name] = named[name].read()
                room -= len(kept[name])
                continue
        except Exception:  # each kind of damage to a zip raises its own exception
            pass
        left.append(name)
    return kept, left
