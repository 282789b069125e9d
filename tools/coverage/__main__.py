"""Builds with gcov's counters, runs the tests, and reports the line coverage of src/."""
import argparse
import subprocess
import sys
from pathlib import Path

import measure
import report


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/coverage", description=__doc__, allow_abbrev=False,
                                     epilog="Other arguments go to ctest, as in: -R stream")
    parser.add_argument("--build", type=Path, default=measure.ROOT / "build-coverage", metavar="DIR",
                        help="the build folder (default: build-coverage)")
    parser.add_argument("--add", action="store_true", help="add to the last run's counts, if src/ has not changed")
    options, for_ctest = parser.parse_known_args()
    folder = options.build.resolve()
    out = folder / "report"
    try:
        measure.build(folder)
        if not options.add:
            measure.clear_counts(folder)
        passed = measure.run_tests(folder, for_ctest)
        measure.write_gcov_files(folder)
        files = report.run_gcovr(folder, out)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"tools/coverage: {error}", file=sys.stderr)
        return 2
    (out / "untested.txt").write_text(report.untested(files))
    print(f"\n{report.summary(files)}\n\nEach file: {out / 'index.html'}\nUntested lines: {out / 'untested.txt'}")
    if not passed:
        print("tools/coverage: some tests failed, so these figures may be low", file=sys.stderr)
    return 0 if passed else 1


sys.exit(main())
