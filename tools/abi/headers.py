"""What the public headers compile into programs, whether or not a function's type leads to it."""
import pathlib
import re
import subprocess


def code_of(headers: list[pathlib.Path]) -> str:
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", "".join(header.read_text() for header in headers), flags=re.DOTALL)


def compile_with(include: pathlib.Path, code: str, output: pathlib.Path, *flags: str) -> pathlib.Path:
    includes = "".join(f"#include <{header.relative_to(include)}>\n" for header in all_in(include))
    subprocess.run(["cc", "-g", "-I", include, *flags, "-xc", "-", "-o", output],
                   input=f"{includes}#include <stdio.h>\n{code}\n", text=True, check=True)
    return output


def all_in(include: pathlib.Path) -> list[pathlib.Path]:
    return sorted(include.resolve().rglob("*.h"))


def constants(include: pathlib.Path, scratch: pathlib.Path) -> list[str]:
    """A line with the name and value of each enumerator, and of each macro that stands for a number."""
    code = code_of(all_in(include))
    names = re.findall(r"^#\s*define\s+(\w+)[ \t]+(?!extern\b)[\w(~-]", code, re.MULTILINE)
    for body in re.findall(r"\benum\b[\w\s]*\{(.*?)\}", code, re.DOTALL):
        names += re.findall(r"(?:^|,)\s*(\w+)", body)
    prints = "".join(f'printf("{name} %lld\\n", (long long)({name}));' for name in sorted(names))
    program = compile_with(include, f"int main(void) {{ {prints} }}", scratch / "constants")
    return subprocess.check_output([program], text=True).splitlines()


def library_of_types(include: pathlib.Path, scratch: pathlib.Path) -> pathlib.Path:
    """A library with a function for each structure, because some reach shunt only through a void pointer."""
    types = re.findall(r"\b(struct|union)\s+(\w+)\s*\{", code_of(all_in(include)))
    functions = "".join(f"void {kind}_{tag}({kind} {tag} *value) {{}}" for kind, tag in types)
    return compile_with(include, functions, scratch / "structures.so", "-shared", "-fPIC")
