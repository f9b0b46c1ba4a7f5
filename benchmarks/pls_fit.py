"""PLS beside scikit-learn's, and the memory of fits to a full-size training matrix.

python benchmarks/pls_fit.py
"""

import argparse
import resource

import torch
from common import print_table, seconds_each
from sklearn.cross_decomposition import PLSRegression

from plsdet_torch.learn.pls import fit_pls
from plsdet_torch.learn.sparse import Sparsity, dwspls, spca, spls


def peak_bytes() -> int:
    """The process's highest resident memory so far, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def memory(samples: int, features: int) -> float:
    """The peak of all four fits, as a multiple of their matrix."""
    before = peak_bytes()
    x = torch.randn(samples, features)
    y = torch.rand(samples) < 0.7
    quarter = Sparsity(level=0.25)
    fit_pls(x, y, 4, scale=True)
    spls(x, y, 4, quarter)
    dwspls(x, y, 4, quarter, 3)
    spca(x, 4, quarter, 3)
    return (peak_bytes() - before) / x.nbytes


def speed(samples: int, features: int) -> list[str]:
    """A row of the table."""
    x = torch.randn(samples, features, dtype=torch.float64)
    y = x[:, :50].sum(1) + torch.randn(samples)
    contenders = {
        "ours": lambda _: fit_pls(x, y, 10),
        "theirs": lambda _: PLSRegression(10, scale=False).fit(x.numpy(), y.numpy()),
    }
    ours, theirs = seconds_each(contenders, range(3)).values()
    size = f"{samples:,} × {features:,}"
    return [size, f"{1e3 * ours:.0f}", f"{1e3 * theirs:.0f}", f"{theirs / ours:.1f}×"]


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shrink", type=int, default=1, help="divide every side by this")
    shrink = parser.parse_args().shrink
    torch.manual_seed(0)
    samples = 32_000 // shrink
    features = 20_480 // shrink
    peak = memory(samples, features)
    print(f"Peak memory of all four fits to {samples:,} × {features:,}: {peak:.3f}× the matrix")
    sizes = (1_000, 200), (10_000, 2_000)
    rows = (speed(samples // shrink, features // shrink) for samples, features in sizes)
    header = ["Matrix", "Ours, ms", "scikit-learn, ms", "Speed"]
    print_table("Ten components, float64", header, rows)


if __name__ == "__main__":
    main()
