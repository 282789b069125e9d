"""asyncio_server.py ADDRESS PORT FILE: answers every HTTP request with the file, from one event loop."""
import asyncio
import contextlib
import pathlib
import sys

PAGE = pathlib.Path(sys.argv[3]).read_bytes()
ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(PAGE), PAGE)


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while await reader.readuntil(b"\r\n\r\n"):
            writer.write(ANSWER)
            await writer.drain()


async def serve() -> None:
    server = await asyncio.start_server(answer, sys.argv[1], int(sys.argv[2]))
    await server.serve_forever()


asyncio.run(serve())
