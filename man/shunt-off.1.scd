shunt-off(1) "shunt" "shunt Manual"

# NAME

shunt-off - return running programs' connections to kernel TCP

# SYNOPSIS

*shunt off* [_OPTION_...]

# DESCRIPTION

*shunt off* returns the plain TCP connections of programs under *shunt-run*(1)
from shared memory to kernel TCP, within a second and with no byte lost. Their new
connections, and those of the children that they start, stay there until
*shunt-on*(1). With no option it switches every process that you may control.

It prints a line for each process, with what it changed or why it could not.

# OPTIONS

*--pid* _PID_
	Only this process. It may be repeated.

*-P*, *--process* _PID_|_NAME_
	Only this process, or all of this name. It may be repeated.

*-p*, *--port* _PORT_
	Only connections with this port at either end. It may be given twice.

*--for* _DURATION_
	End by itself after a whole number of *s* (the default), *m*, *h* or *d*, from 1s to 7d.

*-h*, *--help*
	Print a summary.

# EXIT STATUS

*0*
	Every process that matched is switched.

*1*
	Nothing matched, or a process could not be switched.

*2*
	A flag is wrong.

*3*
	A stopped process will obey when it continues.

# EXAMPLES

Let *tcpdump*(8) see Redis's traffic for half a minute:

```
shunt off --port 6379 --for 30s
```

# SEE ALSO

*shunt*(1), *shunt-on*(1), *shunt-stat*(1),
_PREFIX/share/doc/shunt/docs/reference/switch.md_
