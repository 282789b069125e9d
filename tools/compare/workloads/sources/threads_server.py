"""threads_server.py ADDRESS PORT FILE: answers every GET with the file, from a thread for each connection."""
import http.server
import pathlib
import socketserver
import sys

PAGE = pathlib.Path(sys.argv[3]).read_bytes()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(PAGE)))
        self.end_headers()
        self.wfile.write(PAGE)


# Not http.server's own, which asks the resolver for this host's name.
class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    request_queue_size = 128


Server((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
