"""One cut turns an exponential tree into a single node (Jeroslow 1974).

No binary x has 2 * sum(x) = n if n is odd, but branch and bound needs about 2**(n / 2) nodes to
prove it. The Chvátal-Gomory cut with multiplier 1/2 proves it at the root; 1/2 - 1e-9 does nothing.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import algofit


def format_program(size):
    """Return Jeroslow's program with `size` variables in LP format."""
    names = [f"x{index}" for index in range(size)]
    row = " + ".join(f"2 {name}" for name in names)
    return f"maximize\n x0\nsubject to\n {row} = {size}\nbinary\n {' '.join(names)}\nend\n"


def main(out):
    """Return the fit, and the largest program's node counts at multipliers 1/2 - 1e-9 and 1/2."""
    with TemporaryDirectory() as directory:
        paths = [Path(directory, f"{size}.lp") for size in (7, 9, 11, 13, 15)]
        for path in paths:
            path.write_text(format_program(int(path.stem)))
        # Without propagation, SCIP is the basic branch and bound of the theorem.
        no_propagation = {"constraints/linear/propfreq": -1, "propagating/maxrounds": 0}
        fit = algofit.tune("cg-cut", paths[:-1], nodes=10**6, fix=no_propagation, out=out)
        runs = (
            algofit.run(fit, paths[-1], set={"row1": multiplier})
            for multiplier in (0.5 - 1e-9, 0.5)
        )
        return fit, [outcome.score for run in runs for outcome in run.values()]


if __name__ == "__main__":
    fit, (below, at) = main("jeroslow")
    print(fit, f"\nWith 15 variables: {below:,.0f} nodes just below a half, and {at:.0f} at it.")
    print("The landscape is drawn in jeroslow/report.html.")
