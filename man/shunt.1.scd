shunt(1) "shunt" "shunt Manual"

# NAME

shunt - carry a program's traffic over the fastest path there is

# SYNOPSIS

*shunt* _COMMAND_ [_ARGUMENT_...]++
*shunt* *--help* | *--version*

# DESCRIPTION

shunt gives each connection one of three paths: *shm*, shared memory on one
host; *rdma*, between hosts that have a device; and *tcp* otherwise. It serves
unmodified socket programs, and those written for rsockets, CCI, rdma_cm and
verbs, or *shunt.h*(3). It needs no root, daemon or configuration file.

Only a connection with shunt at both ends gets faster, or one with stock
rsockets over RDMA.

# COMMANDS

*shunt-run*(1)
	Run a program with its sockets on the fastest path.

*shunt-bench*(1)
	Measure each path beside kernel TCP and a Unix socket.

*shunt-stat*(1)
	List the connections of shunt processes, with their paths.

*shunt-doctor*(1)
	Try each path, and give the cause and remedy of any fault, or say what shunt
	would do for a running program.

*shunt-off*(1), *shunt-on*(1)
	Return running programs' connections to kernel TCP, and let them move again.

# OPTIONS

*-h*, *--help*
	List the commands. After a command, describe that one.

*--version*
	Print the version.

# ENVIRONMENT

*shunt-settings*(7) has the *SHUNT\_* variables. Colour is used only on a terminal,
and not if *NO_COLOR* is set.

# EXIT STATUS

2 for a wrong command, flag or setting. Each command's page has the rest.

# EXAMPLES

Measure this host, and then put shunt in front of both ends of Redis:

```
shunt bench
shunt run redis-server &
sleep 1
shunt run --report redis-benchmark -t get
```

# SEE ALSO

*shunt-settings*(7), *shunt.h*(3), *shunt-rdma_set_option*(3), *cci_info*(1),
*rsocket*(7)

The rest of the manual is in Markdown, and starts at
_PREFIX/share/doc/shunt/README.md_. In these pages, _PREFIX_ is the folder above
the _bin_ that holds *shunt*, such as _/usr_ or _/usr/local_.
