"""PLS beside scikit-learn's, and the memory of fits to a full-size training matrix.

python benchmarks/pls_fit.py
"""

import resource

import torch
from common import print_table, seconds_each
from sklearn.cross_decomposition import PLSRegression

from plsdet_torch.learn.pls import fit_pls
from plsdet_torch.learn.sparse import Sparsity, dwspls, spca, spls


def peak_bytes() -> int:
    """The process's highest resident memory so far, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def main() -> None:
    """Run the benchmark."""
    torch.manual_seed(0)
    before = peak_bytes()
    x, y, quarter = torch.randn(32_000, 20_480), torch.rand(32_000) < 0.7, Sparsity(level=0.25)
    (
        fit_pls(x, y, 4, scale=True),
        spls(x, y, 4, quarter),
        dwspls(x, y, 4, quarter, 3),
        spca(x, 4, quarter, 3),
    )
    print(
        f"Peak memory of all four fits to 32,000 × 20,480: {(peak_bytes() - before) / x.nbytes:.3f}× the matrix"
    )

    rows = []
    for samples, features in (1_000, 200), (10_000, 2_000):
        x = torch.randn(samples, features, dtype=torch.float64)
        y = x[:, :50].sum(1) + torch.randn(samples)
        contenders = {
            "ours": lambda data: fit_pls(*data, 10),
            "theirs": lambda data: PLSRegression(10, scale=False).fit(
                *(part.numpy() for part in data)
            ),
        }
        times = seconds_each(contenders, [(x, y)] * 3)
        rows.append(
            [
                f"{samples:,} × {features:,}",
                *(f"{1e3 * own:.0f}" for own in times.values()),
                f"{times['theirs'] / times['ours']:.1f}×",
            ]
        )
    print_table(
        "Ten components, float64", ["Matrix", "Ours, ms", "scikit-learn, ms", "Speed"], rows
    )


if __name__ == "__main__":
    main()
