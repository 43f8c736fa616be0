"""Ops whose results' sizes depend on data."""

import paddle

from harness.case import Family, Input, one_of

cases = Family(__name__)

NONE_OR_ALL = Input("H,W", by_run=(1, 0, 0, 1))  # so that the sizes reach both their bounds

for name, x in {"some": Input("H,W", values=one_of(0, 1)), "none_or_all": NONE_OR_ALL}.items():
    cases.add(f"nonzero_of_{name}", paddle.nonzero, x)
    cases.add(f"masked_select_of_{name}", lambda x: paddle.masked_select(x, x > 0), x)
