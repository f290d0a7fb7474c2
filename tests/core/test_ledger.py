import json
import math
import re

import numpy as np
import pytest
import torch

from iccl import Estimate
from iccl.claims import Claim, Comparison, Evidence, _ledger, check, slope
from iccl.cli import main

GOOD, BAD = Comparison("good", Estimate(1.04, 0.01), "=", 1), Comparison("bad", 2, "=", 1)
FAR = Comparison("far", 2, "=", 1, beyond=True)


def make(*comparisons, calls=None, control=2, **fields):
    def experiment(seed):
        if calls is not None:
            calls.append(seed)
        data = {"curve": torch.ones(2), "point": [Estimate(1, 2)]}
        controls = [GOOD.against("three", 3), GOOD.against("near", control)]
        return Evidence(comparisons=comparisons, controls=controls, data=data)

    words = {"id": "demo", "source": "book", "statement": "<b> & *c*", "prediction": "One."}
    return Claim(experiment=experiment, **words | fields)


@pytest.fixture
def install(monkeypatch):
    monkeypatch.delenv("ICCL_CLAIMS_CACHE", raising=False)
    yield lambda claim: monkeypatch.setattr(_ledger, "ledger", lambda: {claim.id: claim})
    _ledger.result_of.cache_clear()


@pytest.mark.parametrize(
    "relation, passing",
    [("=", [-4, 4]), ("<=", [-6, -4, 4]), (">=", [-4, 4, 6]), ("<", [-6]), (">", [6])],
)
def test_relations_at_five_standard_errors(relation, passing):
    assert [
        x for x in (-6, -4, 4, 6) if Comparison("x", x, relation, 0, stderr=1).passes
    ] == passing


def test_tolerance_and_wide_margin():
    one = Comparison("x", Estimate(0, 3), "=", Estimate(0, 4), allowance=2, because="a term")
    assert (
        one.tolerance == 27 and one.against("y", 55).rejected and not one.against("y", 53).rejected
    )
    with pytest.raises(ValueError, match="no reason"):
        Comparison("x", 0, "=", 0, allowance=1)
    with pytest.raises(ValueError, match="nan"):
        Comparison("x", math.nan, "<", 0)
    with pytest.raises(ValueError, match="control"):
        Evidence(comparisons=[GOOD], controls=[])


@pytest.mark.parametrize(
    "comparisons, verdict",
    [([GOOD], "holds"), ([GOOD, FAR], "qualified"), ([GOOD, FAR, BAD], "fails")],
)
def test_the_verdict_comes_from_the_measurement(comparisons, verdict):
    assert make(*comparisons).run().verdict == verdict


@pytest.mark.parametrize(
    "comparisons, verdict",
    [([GOOD], "inconclusive"), ([GOOD, FAR], "inconclusive"), ([GOOD, BAD], "fails")],
)
def test_a_control_that_is_not_rejected_supports_nothing(install, capsys, comparisons, verdict):
    install(claim := make(*comparisons, control=1.1))
    result = claim.run()
    for shown in (result._repr_html_(), result._repr_markdown_()):
        assert verdict in shown and "holds" not in shown
    assert main(["claims"]) == 1 and f"demo (this book): {verdict}" in capsys.readouterr().out
    assert main(["claims", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)[0]["verdict"] == verdict


def test_every_form_of_a_card_marks_its_verdict_without_a_style():
    results = {
        "✓": make(GOOD).run(),
        "△": make(GOOD, FAR).run(),
        "?": make(GOOD, control=1.1).run(),
        "✗": make(BAD).run(),
    }
    for mark, result in results.items():
        bare = re.sub("<.*?>", "", result._repr_html_())
        for shown in (repr(result), result._repr_markdown_().lstrip("*"), bare):
            assert shown.startswith(mark)


def test_a_card_names_the_authors_and_the_report_keeps_the_letter():
    result = make(GOOD, source="A").run()
    for shown in (repr(result), result._repr_html_(), result._repr_markdown_()):
        assert "Shen et al." in shown
    assert result.report()["source"] == "A"


def test_slope_and_its_error_match_polyfit_under_resampling():
    x = np.array([10, 40, 160])
    found = slope(x, [Estimate(-3 / n, 0.03 / n) for n in x])
    noisy = np.log(3 / x[:, None] * np.random.default_rng(0).normal(1, 0.01, (3, 20_000)))
    assert found.mean == pytest.approx(-1)
    assert found.stderr == pytest.approx(np.polyfit(np.log(x), noisy, 1)[0].std(), rel=0.03)


def test_a_report_is_json_whatever_the_type_of_its_seed():
    assert json.loads(json.dumps(make(GOOD).run(seed=np.int64(3)).report()))["seed"] == 3


def test_text_stays_text_on_a_page():
    result = make(GOOD).run()
    assert "<th>Tolerance</th><th>Result</th>" in result._repr_html_()
    assert "&lt;b&gt; &amp;" in result._repr_html_() and r"\*c\*" in result._repr_markdown_()


def test_a_build_runs_a_claim_once(install, monkeypatch, tmp_path):
    calls = []
    install(make(GOOD, calls=calls))
    monkeypatch.setenv("ICCL_CLAIMS_CACHE", str(tmp_path))
    first = check("demo")
    _ledger.result_of.cache_clear()  # as in another chapter's process
    assert check("demo").data == first.data == {"curve": [1, 1], "point": [Estimate(1, 2)]}
    check("demo", seed=1)
    assert calls == [0, 1]


@pytest.mark.parametrize("stated, status", [("fails", 0), ("holds", 1)])
def test_the_command_fails_only_if_the_book_states_another_verdict(install, capsys, stated, status):
    install(make(BAD, stated=stated))
    assert main(["claims", "--json", "--seed", "2"]) == status
    (report,) = json.loads(capsys.readouterr().out)
    assert list(report) == [
        *("id", "source", "statement", "prediction", "stated", "caveat", "revised", "chapter"),
        *("seed", "measured", "expected", "verdict", "comparisons", "controls"),
    ]
    assert (report["measured"], report["expected"], report["verdict"]) == (
        {"bad": 2},
        {"bad": 1},
        "fails",
    )
    assert main(["claims", "demi"]) == 2 and "did you mean demo" in capsys.readouterr().err


def test_a_chapter_is_warned_of_a_wrong_verdict(install):
    install(make(BAD))
    with pytest.warns(UserWarning, match="BOOK STATES holds"):
        check("demo")
