"""Every command that a page or a message gives can be pasted into the shells that it is for.

A block tagged `bash` is for bash and zsh, `bat` for cmd.exe, and `sh` for all three.
"""

import re

import pytest

from booktools import ROOT

ANY_SHELL = {
    "a comment": r"(^|\s)#|^(rem|::) ",
    "a prompt": r"^[$%>] ",
    "a continued line": r"[\\^]$",
    "a placeholder in angle brackets": r"<",
    "a character that zsh expands": r"[][{}*?()!]",
}
WINDOWS = {
    "a character that only Unix shells know": r"['$~`;]",
    "a variable that cmd.exe expands": r"%\w+%",
    "a variable set in front": r"^\w+=",
    "a Unix path to a program": r"^\S*/|\.venv/bin",
    "a Unix program": r"^(make|cp|rm|mv|export|source|python3|\.) ",
}
UNIX = {"a backslash": r"\\", "a tilde that zsh does not expand": r"=~"}
RULES = {"bash": ANY_SHELL | UNIX, "bat": ANY_SHELL | WINDOWS, "sh": ANY_SHELL | UNIX | WINDOWS}
SUFFIXES = (".md", ".py", ".txt")
BLOCK = re.compile(r"^ *```(sh|bash|bat|zsh|shell|console)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
INLINE = re.compile(r"(?<!`)`((?:\.venv/bin/)?(python|py|pip|iccl|pytest|uv|make) [^`\n]+)`(?!`)")


def faults(command, language):
    assert language in RULES, f"Tag the block of `{command}` with one of {list(RULES)}."
    bare = re.sub(r'"[^"$`!%]*"', "quoted", command.strip())
    return [fault for fault, pattern in RULES[language].items() if re.search(pattern, bare)]


def commands(path):
    text = path.read_text(encoding="utf-8")
    for language, block in BLOCK.findall(text):
        yield from ((line, language) for line in block.splitlines())
    for command, program in INLINE.findall(text):
        if path.suffix != ".md":
            command = re.sub(r"\{\w+\}", "field", command)  # of an f-string
        yield command, "bash" if program == "make" else "sh"


@pytest.mark.parametrize(
    ("command", "refused_as"),
    [
        ('pytest -m "not slow" --penalty 10%', ""),
        ('pip install ".[dask]"', ""),
        ("pip install .[dask]", "bash bat sh"),
        ("iccl claims  # the book's", "bash bat sh"),
        ("iccl claims <id>", "bash bat sh"),
        ("iccl train \\", "bash bat sh"),
        ("make assignments MASTERS=~/mine", "bash bat sh"),
        ("pytest -m 'not slow'", "bat sh"),
        ("SEED=1 iccl claims", "bat sh"),
        (".venv/bin/iccl claims", "bat sh"),
        (r".venv\Scripts\activate", "bash sh"),
    ],
)
def test_the_rules(command, refused_as):
    assert [language for language in RULES if faults(command, language)] == refused_as.split()


def test_every_command_can_be_pasted():
    paths = [*ROOT.glob("*.md"), *ROOT.glob("*.py")]
    for folder in ("docs", "chapters", "course", "iccl", "booktools"):
        paths += [path for path in (ROOT / folder).rglob("*") if path.suffix in SUFFIXES]
    given = [(path.relative_to(ROOT), *each) for path in paths for each in commands(path)]
    assert len(given) > 50
    found = [
        f"{path}: {command}: {fault}"
        for path, command, language in given
        for fault in faults(command, language)
    ]
    assert not found, "\n".join(found)
