shunt-stat(1) "shunt" "shunt Manual"

# NAME

shunt-stat - list the connections of shunt processes, with their paths

# SYNOPSIS

*shunt stat* [_OPTION_...]

# DESCRIPTION

*shunt stat* lists the connections of every shunt process that you may look into:
the path that each took, why, and its bytes, messages and sleeps. Root sees all
users. It reads each process's counters through _/proc_, so there is no daemon,
and the process need not answer.

A message is one call that moved bytes, or one message, put or get. A sleep is a
wait that gave up spinning. The way is how the latest put, get or atomic was done.

# OPTIONS

*--pid* _PID_
	Only this process.

*-P*, *--process* _PID_|_NAME_
	Only this process, or all of this name. A name is as *ps -e* shows it, and its first 15 bytes count.

*-p*, *--port* _PORT_
	Only connections with this port at either end.

*-s*, *--sort* _COLUMN_
	*pid* (the default), *process*, *face*, *local*, *peer*, *path*, *sent*,
	*received*, *messages*, *sleeps*, *way* or *reason*. Counts go from the largest down.

*--totals*
	Show each process's connections and bytes by path, and its fallbacks by reason,
	including those of connections that have ended. It takes no *--port*.

*-w*, *--watch*
	A live view with rates, the busiest first. *<* and *>* choose the column to
	sort by, *r* reverses it, *t* shows totals, *p* the processes, the arrows move, and *q* quits.

*-i*, *--interval* _SECONDS_
	Between the samples of *--watch*, from 0.1 to 3600. The default is 1.

*--json*
	Print JSON in place of the table.

*--prometheus*
	Print text for node_exporter's textfile collector.

*-h*, *--help*
	Print a summary.

The filters may be repeated: a connection must match one of the processes and
one of the ports. Give at most one of *--watch*, *--json* and *--prometheus*.

# EXIT STATUS

0, even if no connection matches; 1 if it cannot make or write the list; 2 for a wrong
flag. A process whose counters cannot be understood is named on standard error.

# EXAMPLES

```
shunt stat --port 6379
shunt stat --watch --process redis-server
```

# SEE ALSO

*shunt*(1), *shunt-run*(1), *ss*(8),
_PREFIX/share/doc/shunt/docs/reference/stat.md_
