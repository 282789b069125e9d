"""nginx with several workers: as a server of the host's folder, with or without TLS, and as a proxy to one."""
import pathlib
import signal
from typing import ContextManager

from processes import Process
from workloads.host import LOOPBACK, Host, Runner

PORT, TLS_PORT, PROXY_PORT = 8080, 8443, 8081
URL = f"http://{LOOPBACK}:{PORT}"
TLS_URL = f"https://{LOOPBACK}:{TLS_PORT}"
PROXY_URL = f"http://{LOOPBACK}:{PROXY_PORT}"
WORKERS = 3
# By default nginx closes a connection after 1,000 requests, and the next one starts on TCP again.
LONG_CONNECTIONS = "keepalive_requests 1000000000;"
TEMPORARY_FOLDERS = "".join(f"{kind}_temp_path nginx-{kind};"
                            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))


def start(runner: Runner, port: int, http: str, access_log: str = "off",
          keepalive: str = LONG_CONNECTIONS) -> ContextManager[Process]:
    """Starts nginx with these directives in its http block. A pinned runner gets a worker for each of its CPUs."""
    workers = len(runner.cpus) or WORKERS
    configuration = runner.host.write(f"nginx-{port}.conf", f"""
        daemon off; worker_processes {workers}; pid nginx-{port}.pid; error_log stderr;
        events {{ }}
        http {{ log_format worker $pid; access_log {access_log}; {TEMPORARY_FOLDERS} {keepalive} {http} }}""")
    return runner.serve(port, "nginx", "-e", "stderr", "-p", runner.host.folder, "-c", configuration,
                        stop_with=signal.SIGTERM)


def server(runner: Runner, sendfile: bool = False, worker_log: str = "",
           keeps_files_open: bool = False) -> ContextManager[Process]:
    """The file `worker_log`, if one is named, gets the pid of the worker that answered each request."""
    http = f"server {{ listen {LOOPBACK}:{PORT}; root .; sendfile {'on' if sendfile else 'off'}; }}"
    if keeps_files_open:
        http += "open_file_cache max=16;"
    return start(runner, PORT, http, f"{worker_log} worker" if worker_log else "off")


def certificate(host: Host) -> pathlib.Path:
    path = host.folder / "certificate.pem"
    if not path.exists():
        host.plain.run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                       "-subj", "/CN=test", "-addext", f"subjectAltName=IP:{LOOPBACK}", "-keyout", "key.pem",
                       "-out", path)
    return path


def tls_server(runner: Runner) -> ContextManager[Process]:
    return start(runner, TLS_PORT, f"""server {{
        listen {LOOPBACK}:{TLS_PORT} ssl; root .; ssl_protocols TLSv1.3;
        ssl_certificate {certificate(runner.host)}; ssl_certificate_key key.pem; }}""")


def proxy(runner: Runner, upstream: str = f"{LOOPBACK}:{PORT}",
          long_connections: bool = True) -> ContextManager[Process]:
    keepalive = LONG_CONNECTIONS if long_connections else ""
    return start(runner, PROXY_PORT, f"""
        upstream origin {{ server {upstream}; keepalive 128; {keepalive} }}
        server {{
            listen {runner.host.address}:{PROXY_PORT};
            location / {{ proxy_pass http://origin; proxy_http_version 1.1; proxy_set_header Connection ""; }} }}""",
                 keepalive=keepalive)
