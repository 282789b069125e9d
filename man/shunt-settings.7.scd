shunt-settings(7) "shunt" "shunt Manual"

# NAME

shunt-settings - environment variables and files that shunt reads

# DESCRIPTION

Each process reads these once, whether it runs under *shunt-run*(1) or is linked
with shunt. An empty value counts as none. Set-uid programs ignore the variables.
A switch takes *1*, *yes*, *on* or *true*, or their opposites.

With a wrong value, *shunt run* exits with 2. In a program that was started
otherwise, opening an rsocket or an endpoint fails with *EINVAL*, and plain
sockets stay on kernel TCP. One line on standard error names the setting and what
it allows. The libraries print only two other things unasked: the locked-memory
limit, when that refuses a connection, and a fault in CCI's configuration.

# PATHS

*SHUNT_PATH*=_LIST_
	The paths allowed, from *shm,rdma,tcp*, in any order; by default all. A
	connection that can have none of them is refused, except on a plain socket,
	which stays on kernel TCP.

*SHUNT_EAGER*=*1*
	A plain TCP connection moves to shared memory at the first chance, busy or
	not.

*SHUNT_MEMORY*=_SIZE_
	The most ring memory that the process may share with its peers, in bytes or
	with *K*, *M*, *G* or *T* for powers of 1024; by default *16G*. Past it, new
	connections take another path and give this as the reason. A connection
	counts at the size that its rings could fill, idle or not, and as at least
	512 KiB: 532 KiB for an rsocket with the default buffers, 1044 KiB for an
	endpoint's, and 516 KiB for a plain socket while it is on shared memory.

*SHUNT_DIR*=_FOLDER_
	A folder where ends in different network namespaces meet to share memory.
	While it is missing, full or read-only, their connections stay on TCP.

*SHUNT_RDMA_PEERS*=_SUBNETS_
	Up to 64 comma-separated subnets or addresses, such as
	*192.0.2.0/24,2001:db8::/32*. Plain TCP connections with them go over RDMA
	where the other end takes that.

*SHUNT_RDMA_DEVICE*=_NAME_[:_PORT_]
	The only RDMA device to use, as in *mlx5_0:1*; by default any.

# WAITING

*SHUNT_SPIN*=_MICROSECONDS_
	The longest spin before a sleep, up to 1000000; by default 50. 0 never
	spins. A wait stops spinning by itself where that does not pay, as on a
	shared core.

*SHUNT_SERVICE_CORES*=_LIST_
	The cores for shunt's one background thread, as in *0,4-7*. By default it has
	those of the program's thread that starts it, and so waits behind a thread that
	is pinned and spins.

# SEEING WHAT HAPPENS

*SHUNT_LOG*=_LEVEL_[:_FILE_]
	*off* (the default), *error*, *warn* (failed connections and hellos), *info*
	(each connection's path and reason) or *debug*. Lines are appended to _FILE_.
	They go to standard error if there is none, or it cannot be opened.

*SHUNT_REPORT*=*1*
	Each process that made a connection prints to standard error, at exit, the
	connections and bytes on each path, and the reason for each that stayed on
	TCP.

*SHUNT_REPORT_PID*=_PID_
	This one process reports even if it made no connection. *--report* sets it
	to the program's own.

# THE SOFTWARE DEVICE

*SHUNT_VERBS_PORTS*=_FIRST_[,_OFFSET_]
	Each process on *shunt0* takes one of the 1024 TCP ports from _FIRST_, by
	default 24576. Other hosts reach a listener at its RDMA port plus _OFFSET_,
	by default 10000. Both ends need the same value.

*SHUNT_VERBS_CHECK*=*off*|*warn*|*fail*
	Whether the device checks for misuse that hardware punishes only now and
	then; by default *off*. With *fail*, the first finding ends the process with
	status 97.

*SHUNT_VERBS_USED*=_FILE_
	When the device first carries a message for a process, it adds a line with
	the process's id and name to _FILE_, which is given by its full name.

*SHUNT_VERBS_FAULTS*=_ITEM_[,_ITEM_...]
	Faults for this process's device to make, as in *seed=7,delay=500,drop=10*.

	*seed*=_N_
		The same seed gives the same choices; by default 1.

	*delay*=_MICROSECONDS_
		Each completion shows up to that late, still in order. At most 10000000.

	*drop*=_PERCENT_
		That share of the datagrams sent is lost.

	*break*=_N_
		Each RC queue pair does _N_ requests. The next fails with
		retry-exceeded, and the rest are flushed.

# CCI

*CCI_CONFIG*, *CCI_CTP* and *CCI_DEBUG* choose a CCI program's devices, as
_PREFIX/share/doc/shunt/docs/reference/cci.md_ describes.

# FILES

Stock rsockets' files in _/etc/rdma/rsocket/_ change the defaults on every path.
Each holds one number, and may be absent.

*mem_default*, *wmem_default*
	The receive and the send buffer: 131072 bytes.

*sqsize_default*, *rqsize_default*
	*RDMA_SQSIZE* and *RDMA_RQSIZE*: 384.

*inline_default*
	*RDMA_INLINE*: 64.

*iomap_size*
	*RDMA_IOMAPSIZE*: 0.

*polling_time*
	The longest spin, unless *SHUNT_SPIN* is set.

# SEE ALSO

*shunt*(1), *shunt-run*(1), *rsocket*(7),
_PREFIX/share/doc/shunt/docs/reference/settings.md_
