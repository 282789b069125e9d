"""Describes a library to abidiff by what programs can see of it.

abidw's own output changes with every private type and source file, and names the folders of the machine that made it.
"""
import pathlib
import subprocess
import xml.etree.ElementTree as xml

PRIVATE_VERSION = "SHUNT_PRIVATE"
LOCATION = ("filepath", "line", "column")
COMPOUNDS = ("class-decl", "union-decl")
Types = dict[str, xml.Element]


class Undescribable(Exception):
    pass


def is_ours(node: xml.Element, headers: list[pathlib.Path]) -> bool:
    return pathlib.Path(node.get("filepath", "")).resolve() in headers


def hide_insides(node: xml.Element) -> None:
    """Leaves the name of a type that is opaque to programs, or that is libc's or rdma-core's to keep stable."""
    if node.tag in COMPOUNDS:
        node[:] = []
        node.attrib.pop("size-in-bits", None)
        node.set("is-declaration-only", "yes")
    elif node.tag == "enum-decl":
        node[:] = node.findall("underlying-type")


def types_of(corpus: xml.Element, headers: list[pathlib.Path]) -> Types:
    types: Types = {}
    for node in corpus.findall("abi-instr/*[@id]"):
        if not is_ours(node, headers):
            hide_insides(node)
        if node.attrib["id"] not in types or len(node):
            types[node.attrib["id"]] = node
    return types


def reachable(roots: list[xml.Element], types: Types) -> list[xml.Element]:
    found = list(roots)
    for declaration in found:  # which grows meanwhile
        for node in declaration.iter():
            for key, value in node.items():
                if key.endswith(("type-id", "typedef-id")) and types[value] not in found:
                    found.append(types[value])
    return found


def normalise(unit: xml.Element) -> None:
    """Removes locations, and numbers the types in their order here rather than in the whole library."""
    numbers: dict[str, str] = {}
    for node in unit.iter():
        for key, value in node.items():
            if key in LOCATION or key == "declared-inline":
                del node.attrib[key]
            elif key == "id" or key.endswith(("type-id", "typedef-id")):
                node.set(key, numbers.setdefault(value, f"t{len(numbers)}"))


def describe(library: pathlib.Path, headers: list[pathlib.Path]) -> xml.Element:
    corpus = xml.fromstring(subprocess.check_output(
        ["abidw", "--no-corpus-path", "--no-elf-needed", "--no-parameter-names", "--drop-undefined-syms", library]))
    result = xml.Element(corpus.tag, corpus.attrib)
    for table in corpus.findall("*[elf-symbol]"):
        table[:] = [symbol for symbol in table if symbol.get("version") != PRIVATE_VERSION]
        result.append(table)
    exported = {node.attrib["elf-symbol-id"]: node for node in corpus.findall("abi-instr/*[@elf-symbol-id]")}
    public = [node for symbol, node in sorted(exported.items()) if not symbol.endswith(f"@{PRIVATE_VERSION}")]
    if not public:
        raise Undescribable(f"{library} has no debug information, so its types cannot be compared")
    unit = xml.SubElement(result, "abi-instr", {"address-size": "64", "path": "interface", "language": "LANG_C11"})
    unit.extend(reachable(public, types_of(corpus, headers)))
    normalise(unit)
    return result


def keep_common_declarations(*descriptions: xml.Element) -> None:
    """GCC merges functions that have the same code, and abidw then finds the types of only one of them.

    The symbols of the others are still compared.
    """
    common = set.intersection(*({node.get("name") for node in description.iter("function-decl")}
                                for description in descriptions))
    for description in descriptions:
        for unit in description.iter("abi-instr"):
            unit[:] = [node for node in unit if node.tag != "function-decl" or node.get("name") in common]


def write(description: xml.Element, file: pathlib.Path) -> None:
    xml.indent(description, " ")
    # abidiff recognises its format by the single quotes.
    file.write_text(xml.tostring(description, encoding="unicode").replace('"', "'").replace(" />", "/>") + "\n")
