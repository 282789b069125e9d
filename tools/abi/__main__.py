"""Holds a build to the interface that abi/ describes: it may add to it, but neither remove nor change anything."""
import argparse
import pathlib
import subprocess
import sys
import tempfile
import xml.etree.ElementTree as xml

import description
import headers

CHECKOUT = pathlib.Path(__file__).resolve().parents[2]
CONSTANTS = "constants.txt"


def describe_all(build: pathlib.Path, include: pathlib.Path, scratch: pathlib.Path) -> dict[str, xml.Element]:
    libraries = [*sorted(build.glob("lib/lib*.so.*")), headers.library_of_types(include, scratch)]
    return {library.name.partition(".so")[0] + ".abi": description.describe(library, headers.all_in(include))
            for library in libraries}


def differences(promised: xml.Element, built: xml.Element, scratch: pathlib.Path) -> str:
    description.keep_common_declarations(promised, built)
    description.write(promised, scratch / "promised")
    description.write(built, scratch / "built")
    run = subprocess.run(["abidiff", "--no-default-suppression", "--no-added-syms", "promised", "built"], cwd=scratch,
                         stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return f"abidiff's status is {run.returncode}\n{run.stdout}" if run.returncode else ""


def check(folder: pathlib.Path, built: dict[str, xml.Element], constants: list[str], scratch: pathlib.Path) -> None:
    promised = {file.name: xml.parse(file).getroot() for file in folder.glob("*.abi")}
    breaks = [f"{name}: the library is not built" for name in promised.keys() - built.keys()]
    breaks += [f"{name}: the library has no description" for name in built.keys() - promised.keys()]
    for name in sorted(promised.keys() & built.keys()):
        if report := differences(promised[name], built[name], scratch):
            breaks.append(f"{name}: {report}")
    values = dict(line.split() for line in constants)
    for name, value in map(str.split, (folder / CONSTANTS).read_text().splitlines()):
        if values.get(name) != value:
            breaks.append(f"{CONSTANTS}: {name} was {value}, and is {values.get(name, 'gone')}")
    if breaks:
        sys.exit("\n".join([*breaks, "This would break programs that were built before it. If what changed was never "
                                     "released, run `make renew-abi`."]))
    print(f"The interface holds: {len(promised)} descriptions and the constants")


def renew(folder: pathlib.Path, built: dict[str, xml.Element], constants: list[str]) -> None:
    for file in folder.glob("*.abi"):
        file.unlink()
    for name, interface in built.items():
        description.write(interface, folder / name)
    (folder / CONSTANTS).write_text("".join(f"{line}\n" for line in constants))


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/abi", description=__doc__)
    parser.add_argument("action", choices=["check", "renew"])
    parser.add_argument("build", type=pathlib.Path, help="a build folder, made with debug information")
    parser.add_argument("--source", type=pathlib.Path, default=CHECKOUT, help="the folder with include/ and abi/")
    options = parser.parse_args()
    include, folder = (options.source / "include").resolve(), options.source / "abi"
    with tempfile.TemporaryDirectory() as name:
        scratch = pathlib.Path(name)
        try:
            built = describe_all(options.build, include, scratch)
            constants = headers.constants(include, scratch)
        except (description.Undescribable, subprocess.CalledProcessError) as problem:
            sys.exit(f"tools/abi: {problem}")
        if options.action == "renew":
            renew(folder, built, constants)
        else:
            check(folder, built, constants, scratch)


if __name__ == "__main__":
    main()
