"""An ordinary socket program for two hosts, which prints what its calls give. Kernel TCP's output is the oracle.

    plain_calls.py serve|dial ADDRESS PORT CASE...

A case is a class with a function for each end. Each case gets a connection; a control one keeps the ends in step.
"""
import ctypes
import errno
import fcntl
import hashlib
import itertools
import os
import select
import signal
import socket
import struct
import sys
import tempfile
import termios
import threading
import time

WAIT_LIMIT = 60
EVERY_EVENT = select.POLLIN | select.POLLOUT | select.POLLRDHUP
CLOSE_RANGE_UNSHARE, CLOSE_RANGE_CLOEXEC, LAST_FD = 2, 4, ctypes.c_uint(-1)
CLONE_FILES = 0x400
BULK = bytes(range(251)) * 2000
libc = ctypes.CDLL(None, use_errno=True)
pipe_signals = []


def show(what, call, *arguments):
    try:
        result = call(*arguments)
    except OSError as error:
        result = errno.errorcode[error.errno]
    print(f"> {what}: {result!r}", flush=True)


def barrier():
    control.sendall(b".")
    assert control.recv(1) == b"."


def events(sock, wanted=EVERY_EVENT, timeout=0):
    poll = select.poll()
    poll.register(sock, wanted)
    return sum(found for _, found in poll.poll(timeout * 1000))


def count_of(sock, request):
    return struct.unpack("i", fcntl.ioctl(sock, request, bytes(4)))[0]


def wait_until(condition):
    deadline = time.monotonic() + WAIT_LIMIT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def digest_to_end(sock):
    return hashlib.md5(b"".join(iter(lambda: sock.recv(50000), b""))).hexdigest()


def await_sleep_of(thread):
    """Waits until two samples find the thread in the same system call, which the interpreter's lock would not cause."""
    def call():
        time.sleep(0.05)
        with open(f"/proc/self/task/{thread.native_id}/syscall") as file:
            return file.read()
    wait_until(lambda: call() == call() != "running\n")


def close_range(first, last, flags):
    return libc.close_range(first, last, flags) and errno.errorcode[ctypes.get_errno()]


def open_unseen():
    """Opens a new file inside libc, where the preload does not see it, and returns its descriptor."""
    libc.setmntent.restype = ctypes.c_void_p
    path = f"{tempfile.gettempdir()}/shunt-unseen-{os.getpid()}"
    fd = libc.fileno(ctypes.c_void_p(libc.setmntent(path.encode(), b"w+x")))
    os.unlink(path)
    return fd


class Case:
    @staticmethod
    def connect():
        return socket.create_connection(server_address)

    @staticmethod
    def accept():
        return listener.accept()[0]


class Reads(Case):
    def serve(sock):
        barrier()
        show("writev", os.writev, sock.fileno(), [b"0123", b"", b"456789"])
        show("sendmsg", sock.sendmsg, [b"abc", b"def"])
        wait_until(lambda: count_of(sock, termios.TIOCOUTQ) == 0)
        barrier()

    def dial(sock):
        show("empty", sock.recv, 1, socket.MSG_DONTWAIT)
        show("idle", events, sock)
        barrier()
        barrier()
        show("FIONREAD", count_of, sock, termios.FIONREAD)
        show("select", lambda: list(map(len, select.select([sock], [sock], [sock], 0))))
        show("peek", sock.recv, 4, socket.MSG_PEEK)
        show("read", os.read, sock.fileno(), 2)
        show("discard", sock.recv_into, bytearray(3), 3, socket.MSG_TRUNC)
        show("readv", os.readv, sock.fileno(), [bytearray(1), bytearray(2)])
        show("recvfrom", sock.recvfrom, 2)
        show("urgent", sock.recv, 1, socket.MSG_OOB)
        show("recvmsg", sock.recvmsg, 100, 100, socket.MSG_WAITALL)


class Options(Case):
    def serve(sock):
        sock.sendall(repr((sock.getsockname()[:2], sock.getpeername()[:2])).encode())
        show("inherited", sock.getsockopt, socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        barrier()

    def dial(sock):
        names = repr((sock.getpeername()[:2], sock.getsockname()[:2])).encode()
        show("names agree", lambda: sock.recv(len(names), socket.MSG_WAITALL) == names)
        show("state", sock.getsockopt, socket.IPPROTO_TCP, socket.TCP_INFO, 1)
        show("error", sock.getsockopt, socket.SOL_SOCKET, socket.SO_ERROR)
        show("connect again", sock.connect, server_address)
        show("listen", sock.listen)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 20000))
        show("time-out", sock.recv, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, bytes(16))
        fcntl.fcntl(sock, fcntl.F_SETFL, os.O_NONBLOCK)
        show("O_NONBLOCK", os.read, sock.fileno(), 1)
        sock.setblocking(True)
        show("FIONBIO", os.get_blocking, sock.fileno())
        barrier()


class Duplicates(Case):
    def serve(sock):
        show("bytes", digest_to_end, sock)

    def dial(sock):
        copy = sock.dup()
        sock.sendall(b"first")
        other = os.dup2(copy.fileno(), 100)
        sock.close()
        copy.sendall(b"second")
        copy.close()
        show("write", os.write, other, b"third")
        with open("/dev/null", "wb") as null:
            os.dup2(null.fileno(), other)
        show("replaced", os.write, other, b"not for the peer")
        os.close(other)


class Files(Case):
    def serve(sock):
        show("bytes", digest_to_end, sock)

    def dial(sock):
        with tempfile.TemporaryFile(buffering=0) as file:
            file.write(BULK)
            file.seek(7)
            show("from the position", os.sendfile, sock.fileno(), file.fileno(), None, 1000)
            show("position", file.tell)
            show("at the end", os.sendfile, sock.fileno(), file.fileno(), len(BULK), 1)
            sock.settimeout(WAIT_LIMIT)
            show("without blocking", sock.sendfile, file, 3)


class HalfClose(Case):
    def serve(sock):
        show("bytes", digest_to_end, sock)
        show("events", events, sock)
        sock.sendall(b"reply")

    def dial(sock):
        sock.sendall(BULK)
        sock.shutdown(socket.SHUT_WR)
        show("send", sock.send, b"x", socket.MSG_NOSIGNAL)
        events(sock, select.POLLRDHUP, WAIT_LIMIT)
        show("events", events, sock)
        show("reply", sock.recv, 100)
        show("end", sock.recv, 100)


class BrokenPipe(Case):
    def serve(sock):
        pass

    def dial(sock):
        def write_until_refused():
            wait_until(lambda: not sock.send(b"x"))
        show("end", sock.recv, 1)
        show("events", events, sock)
        show("write", write_until_refused)
        show("quietly", sock.send, b"x", socket.MSG_NOSIGNAL)
        show("signals", len, pipe_signals)
        show("events", events, sock)


class Reset(Case):
    def serve(sock):
        barrier()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def dial(sock):
        barrier()
        events(sock, select.POLLIN, WAIT_LIMIT)
        show("events", events, sock)
        show("first", sock.send, b"x")
        show("second", sock.send, b"x", socket.MSG_NOSIGNAL)
        show("peer", sock.getpeername)


class Edges(Case):
    """The client registers before it connects, as nginx does."""

    @staticmethod
    def connect():
        sock = socket.socket(listener_family)
        sock.setblocking(False)
        Edges.set = select.epoll()
        Edges.set.register(sock, select.EPOLLIN | select.EPOLLOUT | select.EPOLLET)
        show("connect", sock.connect, server_address)
        show("connected", Edges.wait, WAIT_LIMIT)
        show("error", sock.getsockopt, socket.SOL_SOCKET, socket.SO_ERROR)
        return sock

    @staticmethod
    def accept():
        with select.epoll() as waiting:
            waiting.register(listener, select.EPOLLIN | select.EPOLLET)
            show("listener", lambda: [found for _, found in waiting.poll(WAIT_LIMIT)])
        return Case.accept()

    @staticmethod
    def wait(timeout):
        return sorted(found for _, found in Edges.set.poll(timeout))

    def serve(sock):
        for _ in range(2):
            barrier()
            sock.sendall(b"x")
        barrier()

    def dial(sock):
        for _ in range(2):
            show("quiet", Edges.wait, 0)
            barrier()
            show("edge", Edges.wait, WAIT_LIMIT)
        reader, writer = os.pipe()
        os.write(writer, b"x")
        Edges.set.register(reader, select.EPOLLIN)
        Edges.set.modify(sock, select.EPOLLOUT | select.EPOLLONESHOT)
        show("with a pipe", Edges.wait, 0)
        show("one shot", Edges.wait, 0)
        show("twice", Edges.set.register, sock)
        show("read", sock.recv, 100)
        barrier()


class Waiter(Case):
    """A thread already waits on a set that gets its first socket, through a duplicate."""

    def serve(sock):
        sock.sendall(b"x")
        barrier()

    def dial(sock):
        waiting = select.epoll()
        thread = threading.Thread(target=show, args=("woken", lambda: [found for _, found in waiting.poll(WAIT_LIMIT)]))
        thread.start()
        await_sleep_of(thread)
        select.epoll.fromfd(os.dup(waiting.fileno())).register(sock, select.EPOLLIN)
        thread.join()
        sock.recv(1)
        barrier()


class Masks(Case):
    def serve(sock):
        barrier()

    def dial(sock):
        def interrupted(call, *arguments):
            signal.raise_signal(signal.SIGUSR1)
            return call(*arguments, bytes(128)), errno.errorcode[ctypes.get_errno()]
        signal.signal(signal.SIGUSR1, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        entry = ctypes.create_string_buffer(struct.pack("ihh", sock.fileno(), select.POLLIN, 0), 16)
        show("ppoll", interrupted, libc.ppoll, entry, 1, struct.pack("ll", WAIT_LIMIT, 0))
        with select.epoll() as waiting:
            waiting.register(sock, select.EPOLLIN)
            show("epoll_pwait", interrupted, libc.epoll_pwait, waiting.fileno(), entry, 1, WAIT_LIMIT * 1000)
        barrier()


class Cancelled(Case):
    """A pending cancellation acts before a call that would succeed at once."""

    def serve(sock):
        sock.sendall(b"kept")
        show("sent", sock.recv, 100)
        barrier()

    def dial(sock):
        def cancelled(call):
            @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
            def run(_):
                libc.pthread_cancel(thread)
                call(fd, ctypes.create_string_buffer(b"lost"), 4)
            # A wait for the interpreter's lock is a cancellation point too, so only one thread may want it at a time.
            ctypes.PyDLL(None).pthread_create(ctypes.byref(thread), None, run, None)
            libc.pthread_join(thread, ctypes.byref(result))
            return result.value == -1
        fd, thread, result = sock.fileno(), ctypes.c_ulong(), ctypes.c_long()
        sys.setswitchinterval(WAIT_LIMIT)
        events(sock, select.POLLIN, WAIT_LIMIT)
        show("read", cancelled, libc.read)
        show("write", cancelled, libc.write)
        show("unread", sock.recv, 100, socket.MSG_DONTWAIT)
        sock.sendall(b"last")
        barrier()


class Unshare(Case):
    """The program's only thread takes a descriptor table of its own."""

    def serve(sock):
        with Case.accept() as closed:
            show("closed", closed.recv, 100)
        sock.sendall(sock.recv(100))
        with Case.accept() as later:
            show("later", later.recv, 100)

    def dial(sock):
        fd = Case.connect().detach()
        show("unknown flag", close_range, fd, fd, CLOSE_RANGE_UNSHARE | 1)
        show("on exec", close_range, fd, fd, CLOSE_RANGE_UNSHARE | CLOSE_RANGE_CLOEXEC)
        show("still open", os.write, fd, b"")
        show("the rest", close_range, fd, LAST_FD, CLOSE_RANGE_UNSHARE)
        show("closed", os.write, fd, b"lost")
        show("same number", lambda: open_unseen() == fd)
        os.write(fd, b"for the file")
        show("file", os.pread, fd, 100, 0)
        os.close(fd)
        sock.sendall(b"kept")
        show("echo", sock.recv, 100)
        with Case.connect() as later:
            later.sendall(b"works")


class UnshareAmidThreads(Case):
    """Another thread keeps the old table. That ends every connection over RDMA, so this case comes last."""

    def serve(sock):
        show("old socket", sock.recv, 100)

    @staticmethod
    def close_in_new_table(fd):
        return close_range(fd, fd, CLOSE_RANGE_UNSHARE)

    @classmethod
    def dial(cls, sock):
        def in_new_table():
            show("close", cls.close_in_new_table, fd)
            files = open_unseen(), open_unseen()
            turn.wait()
            turn.wait()
            show("same numbers", lambda: files == (fd, copy))
            for file in files:
                os.write(file, b"for the file")
                show("file", os.pread, file, 100, 0)
        fd, turn, thread = sock.fileno(), threading.Barrier(2), threading.Thread(target=in_new_table)
        thread.start()
        turn.wait()
        copy = os.dup(fd)
        show("old socket", sock.send, b"kept")
        turn.wait()
        thread.join()


class CloneFilesAmidThreads(UnshareAmidThreads):
    @staticmethod
    def close_in_new_table(fd):
        return libc.unshare(CLONE_FILES), os.close(fd)


class Inheritance(Case):
    """Options pass from a listener to its clients: one from the other host, and one that could use shared memory."""
    SETTINGS = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), (socket.SOL_SOCKET, socket.SO_RCVBUF, 50000),
                (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)),
                (socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 20000)),
                (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1), (socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 90000),
                (socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 30000), (socket.IPPROTO_IP, socket.IP_TTL, 33),
                (socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno"), (socket.IPPROTO_IP, socket.IP_TOS, 32)]
    LOW_WATER = socket.SOL_SOCKET, socket.SO_RCVLOWAT, 2  # which only the kernel serves
    TRIALS = list(itertools.product(["before listen", "after listen", "on a duplicate", "on the original"],
                                    [SETTINGS, [*SETTINGS, LOW_WATER]]))

    @staticmethod
    def listen(when, settings):
        def apply(sock):
            for setting in settings:
                sock.setsockopt(*setting)
        original = socket.socket()
        if when == "before listen":
            apply(original)
        original.listen()
        if when == "after listen":
            apply(original)
        if when.endswith("listen"):
            return original
        changed, other = (original.dup(), original)[::1 if when == "on a duplicate" else -1]
        with changed:
            apply(changed)
        return other

    @staticmethod
    def take(listening, settings):
        events(listening, select.POLLIN, WAIT_LIMIT)
        sock = listening.accept()[0]
        show("options", lambda: [sock.getsockopt(level, name, 16) for level, name, _ in settings])
        show("time-out", sock.recv, 1)
        return sock

    def serve(sock):
        for when, settings in Inheritance.TRIALS:
            print(">", when, flush=True)
            with Inheritance.listen(when, settings) as listening:
                port = listening.getsockname()[1]
                sock.sendall(struct.pack("H", port))
                Inheritance.take(listening, settings).close()
                with socket.create_connection(("127.0.0.1", port)) as near:
                    with Inheritance.take(listening, settings) as far:
                        for sender, receiver in [(near, far), (far, near)] * 20:
                            sender.sendall(b"xx")
                            events(receiver, select.POLLIN, WAIT_LIMIT)
                            receiver.recv(2)
                        show("time-out", far.recv, 1)
                        near.sendall(b"x")
                        wait_until(lambda: count_of(far, termios.FIONREAD) == 1)
                        show("one byte", events, far, select.POLLIN)
                        far.recv(1, socket.MSG_DONTWAIT)
                    show("zero linger", near.recv, 1)

    def dial(sock):
        for _ in Inheritance.TRIALS:
            port, = struct.unpack("H", sock.recv(2, socket.MSG_WAITALL))
            with socket.create_connection((server_address[0], port)) as client:
                show("zero linger", client.recv, 1)


class Exit(Case):
    """Ends the client, so it comes last."""

    def serve(sock):
        show("bytes", digest_to_end, sock)

    def dial(sock):
        sock.sendall(BULK)
        os._exit(0)


class Limits(Case):
    """What RDMA cannot do, so TCP is no oracle."""

    def serve(sock):
        show("bytes", sock.recv, 100, socket.MSG_WAITALL)

    def dial(sock):
        def stdio():
            libc.fdopen.restype = ctypes.c_void_p
            return libc.fdopen(sock.fileno(), b"w") or errno.errorcode[ctypes.get_errno()]
        sock.sendall(b"before ")
        reader, writer = os.pipe()
        os.write(writer, b"x")
        near, _ = socket.socketpair()
        show("urgent", sock.send, b"x", socket.MSG_OOB)
        show("splice", os.splice, reader, sock.fileno(), 1)
        show("passing", socket.send_fds, near, [b"x"], [sock.fileno()])
        show("stdio", stdio)
        show("low water", sock.setsockopt, socket.SOL_SOCKET, socket.SO_RCVLOWAT, 2)
        if os.fork() == 0:
            show("child", sock.send, b"x")
            sock.set_inheritable(True)
            os.execlp("bash", "bash", "-c", f"trap '' PIPE; printf x 2>&- >&{sock.fileno()}; echo '> exec:' $?")
        os.wait()
        sock.sendall(b"after")


if __name__ == "__main__":
    role, host, port, *names = sys.argv[1:]
    server_address = host, int(port)
    listener_family = socket.AF_INET6 if ":" in host else socket.AF_INET
    signal.signal(signal.SIGPIPE, lambda *_: pipe_signals.append(1))
    if role == "serve":
        listener = socket.create_server(("", int(port)), family=listener_family, dualstack_ipv6=":" in host)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        print("listening", flush=True)
    control = Case.accept() if role == "serve" else Case.connect()
    for name in names:
        print(">", name, flush=True)
        case = globals()[name]
        barrier()
        with case.accept() if role == "serve" else case.connect() as connection:
            getattr(case, role)(connection)
