"""The programs under examples/ build against an install, and do what their comments say."""
import pathlib
import subprocess

import pytest

from building import build, output_of
from running import WAIT_LIMIT, wait_until

EXAMPLES = pathlib.Path(__file__).parents[2] / "examples"
both_paths = pytest.mark.parametrize("path", ["shm", "tcp"])


@pytest.fixture
def serve(prefix, programs, tmp_path):
    """Builds an example and starts its server. Gives the program, the server and its URI."""
    def start(name):
        program = build(EXAMPLES / f"{name}.c", "shunt", prefix, tmp_path, ["cc", "-std=c11", "-pedantic"])
        server = programs.start_server([program, "serve", "shunt://127.0.0.1"])
        wait_until(lambda: server.outcome().output.endswith("\n"), "the server gives its URI")
        return program, server, server.outcome().output.strip()
    return start


@both_paths
def test_echo(serve, path):
    program, _, uri = serve("echo")
    for text in "hello", "", "x" * 65536:
        assert output_of(program, "send", uri, text, SHUNT_PATH=path) == f"{text} came back over {path}\n"


@both_paths
def test_board(serve, path):
    program, _, uri = serve("board")
    assert output_of(program, "post", uri, "one", SHUNT_PATH=path) == f"the board, over {path}:\none\n"
    assert output_of(program, "post", uri, "two", SHUNT_PATH=path) == f"the board, over {path}:\none\ntwo\n"


@pytest.mark.parametrize("name, verb", [("echo", "send"), ("board", "post")])
def test_a_client_says_why_it_failed(serve, name, verb):
    program, server, uri = serve(name)
    server.kill()
    client = subprocess.run([program, verb, uri, "hello"], capture_output=True, text=True, timeout=WAIT_LIMIT)
    assert client.returncode == 1 and "refused" in client.stderr, client
