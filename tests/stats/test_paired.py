"""The paired statistics agree with SciPy and NumPy, and keep the error rates that they claim."""

import ctypes
import errno
import math
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

SRC = Path(__file__).resolve().parents[2] / "src"


class Summary(ctypes.Structure):
    _fields_ = [(name, ctypes.c_double) for name in ("min", "median", "p95", "p99", "max")]


class Paired(ctypes.Structure):
    _fields_ = [
        ("estimate", ctypes.c_double),
        ("bounded", ctypes.c_bool),
        ("ci_low", ctypes.c_double),
        ("ci_high", ctypes.c_double),
        ("min_detectable", ctypes.c_double),
        ("sign_test_p", ctypes.c_double),
    ]


def doubles(values):
    return (ctypes.c_double * len(values))(*values)


@pytest.fixture(scope="module")
def lib(tmp_path_factory):
    """The statistics alone, as a shared object: the real library does not export them."""
    path = tmp_path_factory.mktemp("stats") / "stats.so"
    flags = ["-O2", "-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{SRC}"]
    subprocess.run(["cc", *flags, SRC / "measure/statistics/stats.c", "-o", path], check=True)
    return ctypes.CDLL(str(path))


@pytest.fixture
def compare(lib):
    def call(a, b=None):
        b = np.zeros(len(a)) if b is None else b
        out = Paired()
        size = ctypes.c_size_t(len(a))
        assert lib.asb_stats_compare(doubles(a), doubles(b), size, ctypes.byref(out)) == 0
        return out

    return call


def walsh(d):
    i, j = np.triu_indices(len(d))
    return np.sort((d[i] + d[j]) / 2)


def sample(kind, n):
    rng = np.random.default_rng(n)
    return {
        "skewed": rng.lognormal(size=n) - 1,
        "ties": rng.choice([-2.0, -1.0, 1.0, 2.0, 3.0], size=n),
        "zeros": rng.integers(-1, 3, size=n) * 1e-3,
        "all zero": np.zeros(n),
    }[kind]


KINDS = ["skewed", "ties", "zeros", "all zero"]
SIZES = [1, 2, 5, 6, 7, 20, 100, 1200]


@pytest.mark.parametrize("kind", KINDS)
def test_quantiles_match_numpy(lib, kind):
    for n in SIZES:
        d, out = sample(kind, n), Summary()
        assert lib.asb_stats_summarize(doubles(d), ctypes.c_size_t(n), ctypes.byref(out)) == 0
        got = [out.min, out.median, out.p95, out.p99, out.max]
        assert got == pytest.approx(np.percentile(d, [0, 50, 95, 99, 100]))


@pytest.mark.parametrize("kind", KINDS)
def test_estimate_is_the_median_of_the_walsh_averages(compare, kind):
    for n in SIZES:
        d = sample(kind, n)
        assert compare(d).estimate == np.median(walsh(d))


@pytest.mark.parametrize("kind", KINDS)
def test_sign_test_matches_scipy(compare, kind):
    for n in SIZES:
        d = sample(kind, n)
        trials = int(np.count_nonzero(d))
        expected = stats.binomtest(int((d > 0).sum()), trials).pvalue if trials else 1
        assert compare(d).sign_test_p == pytest.approx(expected, rel=1e-8, abs=0)


@pytest.mark.parametrize("n", [6, 7, 8, 9, 10, 13, 20, 25, 40, 1200])
def test_interval_holds_exactly_the_shifts_that_scipys_wilcoxon_accepts(compare, n):
    d = sample("skewed", n)
    got = compare(d)
    options = {"method": "exact"} if n <= 50 else {"method": "approx", "correction": True}
    step = 1e-11
    for end, outward in ((got.ci_low, -step), (got.ci_high, step)):
        assert stats.wilcoxon(d - (end + outward), **options).pvalue <= 0.05
        assert stats.wilcoxon(d - (end - outward), **options).pvalue > 0.05


@pytest.mark.parametrize("kind", ["ties", "zeros"])
@pytest.mark.parametrize("n", [20, 100])
def test_with_ties_scipy_rejects_every_shift_outside_the_interval(compare, kind, n):
    d = sample(kind, n)
    got = compare(d)
    assert got.ci_low <= got.estimate <= got.ci_high
    for shift in (got.ci_low - 1e-9, got.ci_high + 1e-9):
        assert stats.wilcoxon(d - shift, method="approx").pvalue <= 0.05


@pytest.mark.parametrize("n", range(1, 6))
def test_fewer_than_six_pairs_give_no_interval(compare, n):
    got = compare(np.arange(1.0, n + 1))
    assert not got.bounded
    assert (got.ci_low, got.ci_high, got.min_detectable) == (-math.inf, math.inf, math.inf)


def test_a_pair_is_a_minus_b(compare):
    b = sample("skewed", 30)
    assert compare(b + 2, b).estimate == pytest.approx(2)


def test_false_alarms_are_5_percent_and_the_detectable_effect_is_found_80_percent(compare):
    noise = np.random.default_rng(0).laplace(size=(1000, 60))
    null = [compare(d) for d in noise]
    assert 0.03 < np.mean([r.ci_low > 0 or r.ci_high < 0 for r in null]) < 0.07
    effect = np.median([r.min_detectable for r in null])
    assert 0.74 < np.mean([compare(d + effect).ci_low > 0 for d in noise]) < 0.86


@pytest.mark.parametrize("values", [[], [1, math.nan], [math.inf]])
def test_empty_or_non_finite_samples_are_refused(lib, values):
    size, out = ctypes.c_size_t(len(values)), ctypes.byref(Paired())
    assert lib.asb_stats_compare(doubles(values), doubles(values), size, out) == -errno.EINVAL
