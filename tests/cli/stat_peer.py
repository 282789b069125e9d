"""Holds connections for the tests of shunt stat. Each line of input is a call, and each line of output its result."""
import ctypes
import json
import os
import resource
import socket
import struct
import subprocess
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

LOOPBACK = "127.0.0.1"
PR_SET_NAME, CLONE_NEWNET, MNT_DETACH = 15, 0x40000000, 2
REQUEST, CONNECTED, MESSAGE = 1, 2, 3
SHUNT_QUIET, SHUNT_WAIT, READ_AND_WRITE = 1, 2, 3
libc = ctypes.CDLL(None)


def library(name):
    return ctypes.CDLL(os.path.join(sys.argv[1], "lib", name))


def checked(result):
    assert result >= 0, result
    return result


class Plain:
    def __init__(self):
        self.connections = []

    def listen(self, host=LOOPBACK):
        self.listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        return self.listener.getsockname()[1]

    def connect(self, port, host=LOOPBACK):
        self.connections.append(socket.create_connection((host, port)))
        self.connections[-1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def accept(self):
        self.connections.append(self.listener.accept()[0])

    def send(self, size):
        self.connections[-1].sendall(bytes(size))

    def receive(self, size):
        assert len(self.connections[-1].recv(size, socket.MSG_WAITALL)) == size

    def lend(self):
        """Python starts this child by vfork."""
        subprocess.run(["/bin/true"], pass_fds=[self.connections[-1].fileno()], check=True)

    def close(self):
        self.connections.pop().close()


def address_of(port):
    return struct.pack("=H", socket.AF_INET) + struct.pack("!H4s8x", port, socket.inet_aton(LOOPBACK))


class Rsocket:
    def __init__(self):
        self.calls = library("libshunt-rsocket.so")

    def bound(self, kind):
        fd = checked(self.calls.rsocket(socket.AF_INET, kind, 0))
        name = ctypes.create_string_buffer(16)
        checked(self.calls.rbind(fd, address_of(0), 16))
        checked(self.calls.rgetsockname(fd, name, byref(c_int(16))))
        return fd, int.from_bytes(name.raw[2:4], "big")

    def listen(self):
        self.listener, port = self.bound(socket.SOCK_STREAM)
        checked(self.calls.rlisten(self.listener, 128))
        return port

    def connect(self, port):
        self.fd = checked(self.calls.rsocket(socket.AF_INET, socket.SOCK_STREAM, 0))
        checked(self.calls.rconnect(self.fd, address_of(port), 16))

    def accept(self):
        self.fd = checked(self.calls.raccept(self.listener, None, None))

    def send(self, size):
        assert self.calls.rsend(self.fd, bytes(size), c_size_t(size), 0) == size

    def receive(self, size):
        assert self.calls.rrecv(self.fd, ctypes.create_string_buffer(size), c_size_t(size), socket.MSG_WAITALL) == size

    def close(self):
        checked(self.calls.rclose(self.fd))


class Datagram(Rsocket):
    def listen(self):
        self.fd, port = self.bound(socket.SOCK_DGRAM)
        return port

    def connect(self, port):
        self.fd, _ = self.bound(socket.SOCK_DGRAM)
        self.peer = ctypes.create_string_buffer(address_of(port), 16)

    def accept(self):
        self.peer = ctypes.create_string_buffer(16)

    def send(self, size):
        assert self.calls.rsendto(self.fd, bytes(size), c_size_t(size), 0, self.peer, 16) == size

    def receive(self, size):
        room = ctypes.create_string_buffer(size)
        assert self.calls.rrecvfrom(self.fd, room, c_size_t(size), 0, self.peer, byref(c_int(16))) == size


class Event(ctypes.Structure):
    _fields_ = [("type", c_int), ("status", c_int), ("connection", c_void_p)]


class Handle(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 32)]


class Access(ctypes.Structure):
    _fields_ = [("remote", Handle), ("remote_offset", ctypes.c_uint64), ("local", c_void_p), ("local_offset", c_size_t),
                ("size", c_size_t), ("message", c_void_p), ("message_size", c_size_t), ("context", c_void_p),
                ("flags", ctypes.c_uint)]


class Endpoint:
    def __init__(self):
        self.calls, self.endpoint, self.connection = library("libshunt.so"), c_void_p(), c_void_p()
        checked(self.calls.shunt_open(f"shunt://{LOOPBACK}".encode(), byref(self.endpoint)))

    def expect(self, kind):
        event = ctypes.POINTER(Event)()
        checked(self.calls.shunt_next(self.endpoint, byref(event), -1))
        assert (event[0].type, event[0].status) == (kind, 0)
        self.connection = c_void_p(event[0].connection)
        self.calls.shunt_release(event)

    def listen(self):
        self.calls.shunt_uri.restype = c_char_p
        return int(self.calls.shunt_uri(self.endpoint).rpartition(b":")[2])

    def connect(self, port):
        checked(self.calls.shunt_connect(self.endpoint, f"shunt://{LOOPBACK}:{port}".encode(), None, c_size_t(0), 0, -1,
                                         None, byref(self.connection)))
        self.expect(CONNECTED)

    def accept(self):
        self.expect(REQUEST)
        checked(self.calls.shunt_accept(self.connection, None))
        self.expect(CONNECTED)

    def send(self, size):
        checked(self.calls.shunt_send(self.connection, bytes(size), c_size_t(size), None, SHUNT_QUIET))

    def receive(self, size):
        self.expect(MESSAGE)

    def allocate(self, size):
        self.region = c_void_p()
        checked(self.calls.shunt_allocate(self.endpoint, c_size_t(size), READ_AND_WRITE, byref(self.region)))
        self.calls.shunt_handle_of.restype = Handle
        return bytes(self.calls.shunt_handle_of(self.region)).hex()

    def access(self, verb, handle, size):
        access = Access(Handle.from_buffer_copy(bytes.fromhex(handle)), local=self.region, size=size, flags=SHUNT_WAIT)
        checked(getattr(self.calls, f"shunt_{verb}")(self.connection, byref(access)))

    def close(self):
        self.calls.shunt_disconnect(self.connection)


class Peer:
    """The calls that a test can make. Any other is passed on to the face."""

    def __init__(self, face):
        self.face = {"socket": Plain, "rsocket": Rsocket, "datagram": Datagram, "endpoint": Endpoint}[face]()

    def __getattr__(self, name):
        return getattr(self.face, name)

    def repeat(self, times, *calls):
        for _ in range(times):
            for name, *arguments in calls:
                getattr(self, name)(*arguments)

    def rename(self, name):
        checked(libc.prctl(PR_SET_NAME, bytes.fromhex(name), 0, 0, 0))

    def fork(self):
        """The child takes the calls until it is told to leave, and then the parent answers for it."""
        return os.wait()[1] if os.fork() else os.getpid()

    def leave(self):
        os._exit(0)

    def leave_network(self):
        checked(libc.unshare(CLONE_NEWNET))

    def forge(self, content, size=0, copies=1):
        fd = os.memfd_create("shunt-ledger")
        os.write(fd, bytes.fromhex(content))
        if size:
            os.ftruncate(fd, size)
        for _ in range(copies - 1):
            os.dup(fd)

    def forge_fifo(self, folder):
        """Once its mount is detached and its name is gone, /proc shows it just as it shows a memfd."""
        path = os.path.join(folder, "memfd:shunt-ledger")
        checked(libc.mount(b"tmpfs", folder.encode(), b"tmpfs", 0, None))
        os.mkfifo(path)
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        os.unlink(path)
        checked(libc.umount2(folder.encode(), MNT_DETACH))
        return os.readlink(f"/proc/self/fd/{fd}")


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    peer = Peer(sys.argv[2])
    while line := sys.stdin.readline():
        called, *given = json.loads(line)
        print(json.dumps(getattr(peer, called)(*given)), flush=True)
