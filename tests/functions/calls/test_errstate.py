"""The ufuncs of Python functions report floating-point errors as NumPy's own do."""

import io
import math

import numpy as np
import pytest

import hotloop as hl

OPERATIONS = [np.divide, np.multiply, np.subtract, np.power, np.log, np.exp, np.sqrt]
VALUES = [0.0, 1.0, -2.5, 1e-300, 1e300, math.inf, math.nan]


@hl.vectorize
def operate(which, a, b):
    if which < 4:
        return a / b if which == 0 else a * b if which == 1 else a - b if which == 2 else a**b
    return math.log(a) if which == 4 else math.exp(a) if which == 5 else math.sqrt(a)


def errors(function, *arguments):
    seen = []
    with np.errstate(all="call", call=lambda text, flags: seen.append((text, flags))):
        function(*arguments)
    return seen


def test_each_operation_reports_what_numpy_does():
    for which, operation in enumerate(OPERATIONS):
        for a in VALUES:
            # Libraries differ on whether powers with an infinite exponent divide by zero.
            for b in VALUES[: 5 if operation is np.power else None]:
                expected = errors(operation, *np.array([[a], [b]])[: operation.nin])
                assert errors(operate, which, a, b) == expected, (operation, a, b)


@pytest.mark.parametrize("target", ["cpu", "parallel"])
def test_lanes_and_threads_report_only_what_they_run(target):
    @hl.vectorize(["f8(f8, f8)"], target=target)
    def ratio(a, b):
        return a / b if b != 0 or a == 7 else 0.0

    a, b = np.ones(300_001), np.arange(300_001.0) % 2
    with hl.num_threads(2), np.errstate(all="raise"):
        assert ratio.optimize()(a, b).sum() == 150_000
        a[-3] = 7
        with pytest.raises(FloatingPointError, match=r"^divide by zero encountered in ratio$"):
            ratio(a, b)
        with np.errstate(divide="ignore"):
            assert ratio(a, b)[-3] == math.inf
    assert ratio(a, b)[-3] == math.inf


def test_folds_and_generalised_ufuncs_obey_each_mode(capsys):
    @hl.vectorize(["f8(f8, f8)"], identity=1)
    def times(a, b):
        return a * b

    @hl.guvectorize(["void(f8[:], f8[:])"], "(n)->(n)")
    def inverses(x, out):
        out[:] = 1 / x

    with np.errstate(over="raise"), pytest.raises(FloatingPointError, match="overflow"):
        times.reduce(np.full(100, 1e10))
    log, zeros = io.StringIO(), np.zeros((2, 3))
    with np.errstate(divide="log", call=log):
        inverses(zeros)
    with np.errstate(divide="print"):
        inverses(zeros)
    message = "Warning: divide by zero encountered in inverses\n"
    assert log.getvalue() == capsys.readouterr().err == message
    with np.errstate(under="raise"), pytest.warns(RuntimeWarning, match="divide") as caught:
        inverses(zeros)
    assert caught[0].filename == __file__
