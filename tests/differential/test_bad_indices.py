"""An index out of range fails the run, touches no foreign memory, and spoils no later run."""

import numpy as np
import pytest

from harness import tool
from harness.case import find_case
from harness.compare import assert_agree
from harness.guarded_run import Refusal, run_guarded

# For each case, which of its inputs holds indices.
INDEX_INPUTS = {
    "indexing.gather": 1,
    "indexing.gather_nd_2": 1,
    "indexing.take_along_last": 1,
    "indexing.embedding": 0,
    "indexing.one_hot": 0,
    "indexing.scatter": 1,
    "indexing.put_along_axis": 1,
    "slicing.index_by_data": 1,
    "slicing.set_by_data": 2,
}


@pytest.mark.parametrize("configuration", ["native", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize(("case_id", "position"), INDEX_INPUTS.items())
def test_an_index_out_of_range_is_refused(exporter, tmp_path, case_id, position, configuration):
    case = find_case(case_id)
    batch = exporter.export([case], "json")
    good = batch.runs()[0]

    def with_last_index(index):
        inputs = [array.copy() for array in good]
        inputs[position].flat[-1] = index
        return inputs

    limits = np.iinfo(good[position].dtype)
    runs = [with_last_index(index) for index in (19, -20, limits.max, limits.min)]
    *refused, after = run_guarded(
        tool.compile_library(batch.path, tmp_path, configuration), [*runs, good]
    )
    assert [isinstance(result, Refusal) for result in refused] == [True] * len(runs)
    assert_agree(after, batch.expected[case][0], case.tolerance)
