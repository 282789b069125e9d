shunt-bench(1) "shunt" "shunt Manual"

# NAME

shunt-bench - measure each path beside kernel TCP and a Unix socket

# SYNOPSIS

*shunt bench* [*--listen* | _HOST_] [_OPTION_...]++
*shunt bench --open* _FILE_ [_OPTION_...]++
*shunt bench --compare* _OLD_ _NEW_ [*--json*]

# DESCRIPTION

Alone, *shunt bench* starts both ends on this host. With _HOST_ it measures
against a listener there, and sends that its options. _PREFIX/share/doc/shunt/docs/reference/bench.md_ describes
the tests, the table and the files.

The short flags are those of *rstream*(1). Sizes take *k*, *m* and *g* as powers
of 1024, in either case and with an optional *B* or *iB*. Counts take them as
powers of 1000.

# OPTIONS

## Where

*--listen*
	Serve clients, one at a time. Whoever can reach the port is served, so use a
	trusted network.

*-s*, *--server* _HOST_
	The same as _HOST_.

*-b*, *--bind* _ADDRESS_
	The local address. By default a listener takes every address, and a local run
	127.0.0.1.

*-p*, *--port* _PORT_
	The control port, 7471. With 0 a listener picks one and prints it.

*--data-port* _PORT_
	The listener's port for test connections, for firewalls and containers. By
	default any free one.

*--path* _LIST_
	A list from *shm,rdma,tcp*, in place of *SHUNT_PATH*. The kernel's transports
	always run.

*--cpus* _A_,_B_|*none*
	The client's CPU and the server's. The default is two separate cores of one
	package, where there are such.

## What

*--test* _LIST_|*all*
	Tests by full name, as in *put-malloc-latency*, or by their words: *stream*,
	*riowrite*, *message*, *put*, *get*; *latency*, *bandwidth*, *integrity*.

*-S*, *--size* _BYTES_|*all*
	One size up to 256 MiB, or *all* for 33 from 64 B to 6 MiB. The default is
	64 B, 4 KiB, 64 KiB and 1 MiB. Messages stop at 64 KiB and add 0 B, and with
	*all* the powers of two below 64. Alone, it runs both timed tests at that size;
	for the one burst that *rstream -S* runs, add *-C 1000*.

*-C*, *--count* _N_; *-I*, *--iterations* _N_
	Run one test of fixed length: in each iteration, so many messages each way. It
	is a latency test if the count is 1, or with *--rate*. As in *rstream*, what is
	not given is 1000 bytes, 1000 messages and 1 iteration.

*--repeats* _N_
	From 1 to 100. The default is 5, or 1 with *-C* or *-I*.

*--rate* _N_
	Make _N_ round trips a second, from 1 to *1g*, and time each from when it was
	due. Only the latency tests run.

*--connections* _N_
	Run the stream and message tests on _N_ connections at once, up to 256.

## How

*-B*, *--buffer-size* _BYTES_
	*SO_SNDBUF* and *SO_RCVBUF*, on every transport of the tests that use sockets.

*-i*, *--inline-size* _BYTES_
	*RDMA_INLINE* on latency connections, 64.

*-k*, *--keepalive* _SECONDS_
	*SO_KEEPALIVE*, with this *TCP_KEEPIDLE*.

*--tos* _N_
	The type of service of both ends' test connections, in decimal from 0 to 255:
	four times the DSCP. It sets *IP_TOS*, *IPV6_TCLASS* or
	*SHUNT_TYPE_OF_SERVICE*, on RDMA and on TCP.

*-T*, *--mode* _WORD_
	One of the next seven flags, by its name or its first letter. It may be
	repeated.

*--nonblocking*
	Spin on non-blocking calls. The default, unless both ends are on one CPU; there
	a spinning end yields after each try.

*--blocking*
	Use blocking calls.

*--async*
	Call *poll* or *rpoll* before each call, or poll *shunt_descriptor*(3) before
	each *shunt_next*(3). It sleeps only with *--blocking*.

*--sockets*
	Measure only the kernel's transports.

*--fork*
	Serve each accepted connection from a forked child. Unlike in *rstream*, this
	does not imply *--sockets*. It leaves out messages, puts and gets.

*--resolve*
	Find the rsocket's address with *rdma_getaddrinfo*(3), and set *RDMA_ROUTE* if
	it gives a route.

*--verify*
	Check every byte at both ends, against a pattern that differs in every message.
	Of a burst of one-sided accesses it checks what the last one leaves. What a get
	reads differs from run to run, and its target is cleared first.

## Results

*--json*
	Print JSON in place of the table.

*--export-json* _FILE_, *--export-csv* _FILE_
	Save the run.

*--export-svg* _DIR_
	Draw charts of latency, bandwidth and percentiles in _DIR_.

*--overwrite*
	Let an export replace a file that exists.

*--open* _FILE_
	Show or export a saved run instead of measuring. *--size* then picks the size
	of the percentile curves.

*--compare* _OLD_ _NEW_
	Say which differences between two saved runs exceed the noise.

*-h*, *--help*, *--help-all*
	Print the common options, or all of them.

# EXIT STATUS

0 after a good run, 1 after a failed one, and 2 for a wrong flag or setting.

# EXAMPLES

A million 64-byte round trips over shared memory:

```
shunt bench -S 64 -C 1 -I 1m --path shm
```

See what a setting changes:

```
shunt bench --blocking --export-json old.json
SHUNT_SPIN=0 shunt bench --blocking --export-json new.json
shunt bench --compare old.json new.json
```

# SEE ALSO

*shunt*(1), *shunt-settings*(7),
_PREFIX/share/doc/shunt/docs/reference/bench.md_,
_PREFIX/share/doc/shunt/docs/internals/performance.md_
