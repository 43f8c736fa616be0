"""An op or attribute that Paddle has dropped must compute what its successors do."""

import pytest

from cases import retired
from harness import old_files, tool
from harness.case import find_case
from harness.guarded_run import run_guarded


def check_rewritten(exporter, paddles, folder, case, rewrite, *arguments):
    batch = exporter.export([case], "legacy")
    program = batch.copy_program(folder)
    paddles["legacy"].call(rewrite, program, *arguments)
    results = run_guarded(tool.compile_library(program, folder), batch.runs())
    assert batch.differences(results) == []


@pytest.mark.parametrize("name", retired.OLD_FORMS)
def test_retired_op(exporter, paddles, tmp_path, name):
    case, form = retired.cases.by_name[name], retired.OLD_FORMS[name]
    check_rewritten(exporter, paddles, tmp_path, case, old_files.replace_all_ops, *form)


def test_set_value_reads_the_old_name_of_its_numbers(exporter, paddles, tmp_path):
    case = find_case("slicing.set_twice")
    check_rewritten(exporter, paddles, tmp_path, case, old_files.store_set_values_as_before_2_5)
