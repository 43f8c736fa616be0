"""Comparisons, logical connectives and selection."""

import numpy as np
import paddle

from harness.case import Family, Input, one_of

cases = Family(__name__, tolerance=0)

FEW = one_of(-2, 0, 1, 3)  # so that many pairs are equal
SPECIAL = one_of(np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0)

for name in ("equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal"):
    compare = getattr(paddle, name)
    for dtype in ("float32", "float64", "int32", "int64", "bool"):
        cases.add(f"{name}_{dtype}", compare, Input("H,W", dtype, FEW), Input("W", dtype, FEW))
    cases.add(f"{name}_nan_and_infinity", compare, *[Input("H,W", values=SPECIAL)] * 2)
    cases.add(f"{name}_nearly", compare, *[Input("H,W", values=one_of(0, 1e-9, 1e-7))] * 2)

for name in ("logical_and", "logical_or", "logical_xor"):
    for dtype in ("bool", "int64", "float32"):
        operands = Input("H,1", dtype, FEW), Input("N,H,W", dtype, FEW)
        cases.add(f"{name}_{dtype}", getattr(paddle, name), *operands)
for dtype in ("bool", "int64", "float32"):
    cases.add(f"logical_not_{dtype}", paddle.logical_not, Input("H,W", dtype, FEW))

for dtype in ("float32", "int64"):
    cases.add(f"where_{dtype}", paddle.where, Input("5,19", "bool"), *[Input("5,19", dtype)] * 2)
cases.add("where_dynamic", lambda x, y: paddle.where(x < y, x, -y), "H,W", "H,W")
cases.add(
    "where_ignores_the_other_side",
    paddle.where,
    Input("37", "bool"),
    *[Input("37", values=SPECIAL)] * 2,
)
