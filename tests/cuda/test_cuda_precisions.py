"""Op cases and random programs with 16-bit storage, against Paddle's float32 results."""

import pytest

from harness.case import all_families, family
from harness.precisions import assert_cases_near_paddle

PRECISIONS = ("fp16", "bf16")
RANDOM_PROGRAMS = 200
# One case in so many runs by default.
SAMPLED = {"fusion": 12, "random_graphs": 12}


@pytest.mark.parametrize("precision", PRECISIONS)
def test_what_must_stay_wide_does(exporter, tmp_path_factory, precision):
    cases = list(family("half_storage").by_name.values())
    assert_cases_near_paddle(exporter, tmp_path_factory, cases, f"cuda_{precision}")


@pytest.mark.parametrize(("name", "precision"), list(zip(SAMPLED, PRECISIONS, strict=True)))
def test_a_sample(exporter, tmp_path_factory, name, precision):
    cases = list(family(name).by_name.values())[: 100 : SAMPLED[name]]
    assert_cases_near_paddle(exporter, tmp_path_factory, cases, f"cuda_{precision}")


@pytest.mark.long
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", [each.name for each in all_families()])
def test_family(exporter, tmp_path_factory, name, precision):
    cases = list(family(name).by_name.values())
    if name == "random_graphs":
        cases = cases[:RANDOM_PROGRAMS]
    assert_cases_near_paddle(exporter, tmp_path_factory, cases, f"cuda_{precision}")
