shunt-on(1) "shunt" "shunt Manual"

# NAME

shunt-on - let connections move to shared memory again

# SYNOPSIS

*shunt on* [_OPTION_...]

# DESCRIPTION

*shunt on* undoes *shunt-off*(1). It cannot load shunt into a program that was
started without it.

# OPTIONS

*--pid* _PID_, *-P*, *--process* _PID_|_NAME_, *-p*, *--port* _PORT_
	As for *shunt-off*(1). With none, every process that you may control.

*-h*, *--help*
	Print a summary.

# EXIT STATUS

0 if every process that matched is on; 1 if nothing matched, or a process could
not be switched; 2 for a wrong flag.

# EXAMPLES

```
shunt on --process redis-server
```

# SEE ALSO

*shunt*(1), *shunt-off*(1),
_PREFIX/share/doc/shunt/docs/reference/switch.md_
