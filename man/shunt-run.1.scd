shunt-run(1) "shunt" "shunt Manual"

# NAME

shunt-run - run a program with its sockets on the fastest path

# SYNOPSIS

*shunt run* [_FLAG_...] [*--*] _PROGRAM_ [_ARGUMENT_...]

# DESCRIPTION

*shunt run* adds shunt's libraries to *LD_PRELOAD* and replaces itself with
_PROGRAM_, which keeps the process id and gets its own signals. The programs that
it starts inherit the libraries.

A TCP connection moves to shared memory once it is busy, if the other end is
under shunt on this host: in the same network namespace, or with the same
*SHUNT_DIR*. Any other stays on kernel TCP. An
rsocket takes the best path that both ends have, before its first byte.

If shunt cannot get into _PROGRAM_, such as a static, set-uid or Go one, it says
so in one line on standard error and runs it on kernel TCP. On a kernel older
than 4.14 it says so too, and leaves plain sockets alone.

# OPTIONS

Flags end at the first word that is not one. Each but *--verbs* sets a variable
of *shunt-settings*(7).

*--path* _LIST_
	Allow only these paths, from *shm,rdma,tcp*. Sets *SHUNT_PATH*.

*--eager*
	Move each TCP connection at the first chance, busy or not. Sets
	*SHUNT_EAGER*.

*--rdma-peers* _SUBNETS_
	Carry TCP connections with these subnets over RDMA, where the other end
	answers. They bypass firewall rules for TCP ports, and do not survive
	*fork*(2): read _PREFIX/share/doc/shunt/docs/reference/rdma.md_ first. Sets *SHUNT_RDMA_PEERS*.

*--verbs*
	Give an RDMA program the software device *shunt0*, and no other. Both ends
	need the flag. It also adds the device's suppressions to *VALGRIND_OPTS*.

*--verbs-check*[*=fail*]
	As *--verbs*, and report on standard error what hardware punishes only now and
	then. With *fail*, the first finding ends its process with status 97. Sets
	*SHUNT_VERBS_CHECK*.

*--verbs-used* _FILE_
	As *--verbs*. Empty _FILE_, and list there each process for which the device
	carries a message. Sets *SHUNT_VERBS_USED*.

*--report*
	At exit, say what took which path, and why. Sets *SHUNT_REPORT* and
	*SHUNT_REPORT_PID*.

*-h*, *--help*
	Print a summary.

# EXIT STATUS

That of _PROGRAM_, or:

*127*
	_PROGRAM_ was not found.

*126*
	It cannot run.

*125*
	One of shunt's libraries cannot be loaded.

*2*
	A flag or a setting is wrong.

# EXAMPLES

An RDMA program on a host with no device:

```
shunt run --verbs rping -s -a 127.0.0.1 -C 3 &
sleep 1
shunt run --verbs rping -c -a 127.0.0.1 -C 3 -v
```

# SEE ALSO

*shunt*(1), *shunt-settings*(7), *ld.so*(8),
_PREFIX/share/doc/shunt/docs/reference/plain-sockets.md_,
_PREFIX/share/doc/shunt/docs/reference/settings.md_,
_PREFIX/share/doc/shunt/docs/reference/verbs.md_
