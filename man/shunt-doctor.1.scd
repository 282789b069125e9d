shunt-doctor(1) "shunt" "shunt Manual"

# NAME

shunt-doctor - try each path, and give the cause and remedy of any fault

# SYNOPSIS

*shunt doctor* [*--path* _LIST_] [*--json*] [_HOST_ [*--port* _PORT_]]++
*shunt doctor* *--pid* _PID_ [*--json*]

# DESCRIPTION

*shunt doctor* tries each path for real. For what is unavailable or slow, it gives
the cause and the remedy. It also looks at the settings, the kernel, seccomp,
the limits on locked memory and descriptors, the CPU quota and the cores. Run it
as the program's user, in the program's container or unit, since those set the
limits.

With _HOST_, it tries the paths to a *shunt bench --listen* there. For RDMA,
give an address of its RDMA interface.

# OPTIONS

*--path* _LIST_
	Demand these paths, from *shm,rdma,tcp*: exit with 0 if they work, whatever
	else is slow or broken. It does not replace *SHUNT_PATH*, which may be what is
	wrong.

*-p*, *--port* _PORT_
	The listener's port, 7471.

*--timeout* _SECONDS_
	Give up on each try after this long, from 1 to 3600. The default is 18.

*--pid* _PID_
	Examine that running program instead, under shunt or not. It says whether shunt
	is loaded, watches the program's connections for 2 seconds, and says which would
	move, what is in the way, and the remedy. The exit status is 0 whatever it
	finds, and 1 if it cannot examine the process.

*--json*
	Print JSON.

*-h*, *--help*
	Print a summary.

# EXIT STATUS

*0*
	Healthy. Having no RDMA device is no fault.

*1*
	Something failed.

*2*
	A flag is wrong.

*3*
	Everything works, but something is slow or tight.

# EXAMPLES

Start a job only if RDMA reaches node1:

```
shunt doctor --path rdma node1 && shunt run ./job
```

# SEE ALSO

*shunt*(1), *shunt-bench*(1), *shunt-settings*(7),
_PREFIX/share/doc/shunt/docs/reference/doctor.md_
