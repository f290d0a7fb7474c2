import itertools
from types import SimpleNamespace

import IPython.display
import pytest

from iccl import _runtime
from iccl._runtime import progress


@pytest.fixture
def bars(monkeypatch):
    """The notebook bars that are made, on a clock that gains 0.4 s at every look."""
    made = []

    def display(bundle, **_):
        made.append(bundle)
        return SimpleNamespace(update=lambda new, **_: bundle.update(new))

    monkeypatch.delenv("ICCL_PROGRESS", raising=False)
    monkeypatch.setattr(IPython, "get_ipython", lambda: SimpleNamespace(kernel=None))
    monkeypatch.setattr(IPython.display, "display", display)
    monkeypatch.setattr(
        _runtime, "time", SimpleNamespace(monotonic=itertools.count(0, 0.4).__next__)
    )
    return made


def showing(bars):
    return [bar["text/plain"].split(":")[0] for bar in bars if bar["text/plain"]]


def test_quick_work_makes_no_bar(bars):
    assert list(progress(range(2), "Quick")) == [0, 1] and not bars


def test_nested_loops_show_one_bar_at_a_time(bars):
    seen = [showing(bars) for _ in progress(range(3), "Outer") for _ in progress(range(6), "Inner")]
    assert ["Inner"] in seen and seen[-1] == ["Outer"] and max(map(len, seen)) == 1
    assert not showing(bars)


def test_ctrl_c_leaves_no_bar_and_the_next_loop_gets_one(bars):
    for count in (1, 2):
        with pytest.raises(KeyboardInterrupt):
            for step in progress(range(20), "Work"):
                if step == 10:
                    raise KeyboardInterrupt
        assert len(bars) == count and not showing(bars)
