"""Devices and the CCI_CONFIG file, as cci_info shows them."""
import os
import re
import subprocess

import pytest

SAMPLE = """\
# Two devices
[near]
transport = sm
mss = 256

[far]
transport = tcp
interface = lo
priority = 40
port = 5555
"""
SHOWN = """\
Found 2 CCI devices:
 0: far (tcp) MSS=65536 (default)
      listens on 127.0.0.1; paths: shm tcp
      transport=tcp
      interface=lo
      priority=40
      port=5555
 1: near (sm) MSS=256
      listens on this host alone; paths: shm
      transport=sm
      mss=256
"""
SAME = {
    "plain": SAMPLE,
    "crlf": SAMPLE.replace("\n", "\r\n"),
    "cr": SAMPLE.replace("\n", "\r"),
    "bom": "\ufeff" + SAMPLE,
    "bom before a section": "\ufeff" + SAMPLE.split("\n", 1)[1],
    "no last newline": SAMPLE.rstrip(),
    "no spaces": SAMPLE.replace(" = ", "="),
    "tabs": SAMPLE.replace(" = ", "\t=\t\t"),
    "no-break spaces": SAMPLE.replace(" ", "\xa0"),
    "indented": SAMPLE.replace("\n", "\n    "),
    "wide": SAMPLE.replace(" = ", " " * 500 + "= ").replace("\n", " " * 500 + "\n"),
    "spaced sections": SAMPLE.replace("[", "[ ").replace("]", " ]"),
    "capitals": re.sub(r"(?m)^(transport.*|\w+ =)", lambda match: match[0].upper(), SAMPLE),
    "comments": SAMPLE.replace("\n", "# [no] a = b\n"),
    "long comments": SAMPLE.replace("\n", " ; " + "x" * 5000 + "\n"),
    "quotes": re.sub(r"= (.*)", r'= "\1"', SAMPLE),
    "an empty section": "[unused]\n" + SAMPLE + "[spare]\n# transport = tcp\n",
}
WRONG = {
    "no equals": ("[a]\ntransport tcp\n", 2, "key = value"),
    "no equals before a colon": ("[a]\ntransport = tcp\nip ::1\n", 3, "ip"),
    "no key": ("[a]\n= tcp\n", 2, "key = value"),
    "no value": ("[a]\ntransport =\n", 2, "transport takes"),
    "two words": ("[a]\ntransport = tcp sock\n", 2, '"tcp sock"'),
    "no section": ("# one\r\n\r\ntransport = tcp\r\n", 3, "[name]"),
    "open section": ("[a]\ntransport = tcp\n[b\n", 3, "[name]"),
    "text after a section": ("[a] transport = tcp\n", 1, "alone"),
    "no name": ("[ ]\n", 1, "[name]"),
    "long name": (f"[{'n' * 50}]\ntransport = tcp\n", 1, "49"),
    "no transport": ("[a]\ntransport = sm\n[b]\nport = 1\n[c]\ntransport = sm\n", 3, "[b] needs"),
    "no transport at the end": ("\n[b]\nport = 1\n", 2, "[b] needs"),
    "two transports": ("[a]\ntransport = tcp\nTransport = sm\n", 3, "already has transport = tcp"),
    "priority": ("[a]\ntransport = tcp\npriority = 101\n", 3, "0 to 100"),
    "port": ("[a]\ntransport = tcp\nport = 5,555\n", 3, '"5,555"'),
    "size": ("[a]\ntransport = sm\nmss = 0\n", 3, "bytes"),
    "address": ("[a]\ntransport = tcp\nip = 127.0.0\n", 3, "address"),
    "long line": (f"[a]\ntransport = sm\npath = /{'p' * 5000}\n", 3, "longer"),
}


@pytest.fixture
def cci_info(build_dir, tmp_path):
    def run(*flags, text=None, encoding="utf-8", **settings):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("CCI_")}
        if text is not None:
            (tmp_path / "cci.ini").write_bytes(text.encode(encoding))
            environment["CCI_CONFIG"] = str(tmp_path / "cci.ini")
        return subprocess.run([build_dir / "bin" / "cci_info", *flags], capture_output=True, text=True, timeout=60,
                              env={**environment, **settings})
    return run


def names(result):
    assert result.returncode == 0
    return re.findall(r"(?m)^ ?\d+: (\S+)", result.stdout)


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_file_reads_the_same_however_it_is_saved(cci_info, text):
    result = cci_info("--verbose", text=text)
    assert (result.returncode, result.stdout, result.stderr) == (0, SHOWN, "")


@pytest.mark.parametrize("text, line, hint", WRONG.values(), ids=WRONG)
def test_a_wrong_line_is_named(cci_info, text, line, hint):
    result = cci_info(text=text)
    assert (result.returncode, result.stdout) == (1, "")
    assert hint in result.stderr.splitlines()[0].partition(f"cci.ini: line {line}: ")[2]


def test_a_file_that_cannot_be_read_is_named(cci_info, tmp_path):
    for path, cause in (tmp_path / "missing", "No such file"), (tmp_path, "Is a directory"):
        result = cci_info(CCI_CONFIG=str(path))
        assert result.returncode == 1 and str(path) in result.stderr and cause in result.stderr
    assert "UTF-16" in cci_info(text=SAMPLE, encoding="utf-16").stderr


@pytest.mark.parametrize("text", ["", "# nothing\n[spare]\n"], ids=["empty", "no keys"])
def test_a_file_without_devices_is_named(cci_info, text):
    result = cci_info(text=text)
    assert names(result) == [] and "cci.ini lists no device" in result.stderr


def test_an_interface_is_found_in_any_letter_case(cci_info):
    assert "listens on 127.0.0.1" in cci_info("-v", text="[a]\ntransport = tcp\ninterface = LO\n").stdout


def test_devices_are_sorted_by_up_default_priority_and_place(cci_info):
    result = cci_info(text="""
        [down]\n transport = tcp\n interface = no-such-one\n default = 1\n priority = 100
        [sm]\n transport = sm
        [tcp]\n transport = tcp
        [sock]\n transport = sock
        [verbs]\n transport = verbs
        [raised]\n transport = sm\n priority = 0x40
        [chosen]\n transport = sm\n priority = 0\n default = 0""")
    assert names(result) == ["chosen", "raised", "verbs", "tcp", "sock", "sm", "down"]
    assert result.stdout.endswith("(not up)\n")


def test_sections_of_one_name_stay_apart(cci_info):
    assert names(cci_info(text="[a]\ntransport = sm\n" * 40)) == ["a"] * 40


def test_an_unknown_transport_is_left_out_and_named(cci_info):
    result = cci_info(text=SAMPLE + "[cray]\ntransport = gni\n")
    assert names(result) == ["far", "near"]
    assert "line 11" in result.stderr and "gni" in result.stderr


@pytest.mark.parametrize("wanted, found", [
    ("sm", ["near"]), ("TCP, sm", ["far", "near"]), ("^sm,verbs", ["far"]), ("gni", []), ("", ["far", "near"])])
def test_cci_ctp_chooses_transports(cci_info, wanted, found):
    assert names(cci_info(text=SAMPLE, CCI_CTP=wanted)) == found


def test_devices_are_found_without_a_file(cci_info):
    found = names(cci_info())
    assert found[0] == "any" and found.index("lo") < found.index("sm")


def test_a_wrong_flag_shows_the_usage(cci_info):
    result = cci_info("--wrong")
    assert result.returncode == 2 and result.stderr == cci_info("--help").stdout != ""
