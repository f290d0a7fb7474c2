"""What students hand in, and how the course sites pack it."""

import zipfile

from course.grading.submissions import collect


def test_what_is_handed_in(tmp_path, toy, notebook):
    good = notebook("def first(): ...")
    files = {
        "bom.ipynb": good.replace("\n", "\r\n").encode("utf-8-sig"),
        "Zoe\u0308/work/hw.IPYNB": good.encode("utf-16"),
        "Zoe\u0308/report.pdf": b"%PDF",
        "Zoe\u0308/.ipynb_checkpoints/hw-checkpoint.ipynb": good.encode(),
        "hw.ipynb.txt": good.encode(),
        "absent/notes.txt": b"sorry",
        "empty.ipynb": b"",
        "cut.ipynb": good[:40].encode(),
        "cut.zip": b"PK\x03\x04",
        "essay.pdf": b"%PDF\xff",
        "list.ipynb": b"[1]",
        "other.ipynb": notebook("# Self-checks for the assignment descent").encode(),
        ".DS_Store": b"",
        "HW_ada_attempt_2026-01-05-10-11-12.txt": b"Name: Ada Lovelace (ada)",
        "HW_ada_attempt_2026-01-05-10-11-12_hw.ipynb": good.encode(),
        "HW_emmy_attempt_2026-01-05-10-11-12.txt": b"No files were attached.",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    with zipfile.ZipFile(tmp_path / "packed.zip", "w") as archive:
        archive.writestr("hw/hw.ipynb", good)
        archive.writestr("hw/scratch.ipynb", notebook("print(1)"))
        archive.writestr("__MACOSX/hw/._hw.ipynb", "junk")
    assert {each.name: each.problem for each in collect(tmp_path, toy, skip=set())} == {
        **dict.fromkeys(["bom.ipynb", "Zoë/work/hw.IPYNB", "hw.ipynb.txt", "packed.zip"], ""),
        **dict.fromkeys(["cut.ipynb", "cut.zip"], "truncated or damaged file"),
        **dict.fromkeys(["essay.pdf", "list.ipynb"], "not a notebook"),
        "HW_ada_attempt_2026-01-05-10-11-12_hw.ipynb": "",
        "HW_emmy_attempt_2026-01-05-10-11-12.txt": "not a notebook",
        "absent": "no notebook",
        "empty.ipynb": "empty file",
        "other.ipynb": "wrong assignment",
    }


def test_a_class_s_zip_loses_nobody(tmp_path, toy, notebook):
    good = notebook("def first(): pass")
    files = {"ZoXX": good, "b": good, "cut": good[:30], "other": notebook("print(1)")}
    path = tmp_path / "all.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(f"{name}.ipynb", content)
    # A name in UTF-8, without the flag that says so.
    path.write_bytes(path.read_bytes().replace(b"ZoXX", "Zoë".encode()))
    assert {each.name: each.problem for each in collect(tmp_path, toy, skip=set())} == {
        "all.zip/Zoë.ipynb": "",
        "all.zip/b.ipynb": "",
        "all.zip/cut.ipynb": "truncated or damaged file",
        "all.zip/other.ipynb": "wrong assignment",
    }
