"""The directive ``{checked-exercise} FUNCTION``: a question of the master that checks itself."""

import json
import re
from functools import cache
from pathlib import Path

from docutils import nodes
from docutils.statemachine import StringList
from sphinx.util.docutils import SphinxDirective

from booktools import ROOT
from course import cases, master
from course.checks import Case
from course.master import Section

MASTER = ROOT / "chapters" / "exercises" / "master.md"
_BOXES = """\
`````{{exercise}} {title}
:label: {label}

{prose}
`````

`````{{solution}} {label}
:class: dropdown

```python
{solution}
```

{comment}
`````
"""


@cache
def questions() -> dict[str, tuple[Section, list[Case]]]:
    """Each question of the master with its cases, by the name of the function that it asks for."""
    sections = master.read(MASTER)
    named = {section.name: section for section in sections}
    return {
        tests[0]["function"]: (named[name], tests)
        for name, tests in cases.generate(MASTER, sections, None)
    }


def _answer_box(function: str, code: str, tests: list[Case]) -> nodes.container:
    """The code to complete, and its cases. The notebook takes them from the box's attributes."""
    text = json.dumps(tests, separators=(",", ":"))
    box = nodes.container(classes=["runnable"], ids=[f"answer-{function}"], code=code, cases=text)
    safe = text.replace("<", r"\u003c")
    box += nodes.literal_block(code, code, language="python")
    box += nodes.raw("", f'<script type="application/json">{safe}</script>', format="html")
    return box


class CheckedExercise(SphinxDirective):
    """A numbered exercise with a box for the answer, and its folded solution."""

    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        (function,) = self.arguments
        if function not in questions():
            raise self.error(f"{MASTER.name} has no {function}, only {', '.join(questions())}.")
        self.env.note_dependency(str(MASTER))
        section, tests = questions()[function]
        (code,) = section.texts("code")
        markdown = _BOXES.format(
            title=section.title,
            label=f"{Path(self.env.docname).name}-ex-checked",
            prose="\n\n".join(section.texts("text")).removeprefix(f"## {section.heading}"),
            solution=re.sub(r"(?m)\n *# (BEGIN|END) SOLUTION$", "", code),
            comment="\n\n".join(section.texts("solution")),
        )
        parsed = nodes.container()
        self.state.nested_parse(StringList(markdown.splitlines()), self.content_offset, parsed)
        question = next(parsed.findall(nodes.section))
        question += _answer_box(function, master.blanked(code), tests)
        return parsed.children
