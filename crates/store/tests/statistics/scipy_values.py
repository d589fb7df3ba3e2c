"""Writes scipy.jsonl, the reference for the rank test: `python scipy_values.py > scipy.jsonl`."""

import json
import random

from scipy.stats import mannwhitneyu  # type: ignore[import-untyped]

SIZES = [
    (1, 1),
    (1, 8),
    (2, 3),
    (3, 3),
    (3, 7),
    (4, 4),
    (5, 5),
    (8, 2),
    (8, 8),
    (12, 20),
    (20, 20),
    (21, 9),
    (30, 40),
]
LARGEST_EXACT = 20


def main() -> None:
    rng = random.Random(1)
    for sizes in SIZES:
        for shift in (-30, 0, 4, 30):
            for digits in (4, -1):
                base = [round(rng.gauss(100, 5), digits) for _ in range(sizes[0])]
                new = [round(rng.gauss(100 + shift, 5), digits) for _ in range(sizes[1])]
                exact = len(set(base + new)) == sum(sizes) and max(sizes) <= LARGEST_EXACT
                p_value = mannwhitneyu(base, new, method="exact" if exact else "asymptotic").pvalue
                print(json.dumps([base, new, float(p_value)], separators=(",", ":")))


if __name__ == "__main__":
    main()
