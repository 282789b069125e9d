shunt-rdma_set_option(3) "shunt" "shunt Manual"

# NAME

shunt-rdma_set_option - options of an rdma_cm id on the software device shunt0

# SYNOPSIS

```
#include <rdma/rdma_cma.h>

int rdma_set_option(struct rdma_cm_id *id, int level, int optname,
                    void *optval, size_t optlen);
```

# DESCRIPTION

Under *shunt run --verbs*, shunt answers *rdma_set_option*(3) in place of
librdmacm, by the kernel's rules. _optlen_ must be exactly the size of the type
given here.

## Level RDMA_OPTION_ID

*RDMA_OPTION_ID_TOS* (uint8_t)
	The type of service. Set it before *rdma_resolve_route*(3) or
	*rdma_listen*(3). It shows as the path record's traffic class, and marks the
	TCP packets between hosts. A listener's passes to its connections, for what
	they send; without one they take the caller's.

*RDMA_OPTION_ID_REUSEADDR* (int)
	Lets ids that all set it bind one address and port. It cannot be set on a
	listener, or cleared once the id has an address.

*RDMA_OPTION_ID_AFONLY* (int)
	Keeps an id on the IPv6 wildcard address from also serving IPv4. The default
	is *net.ipv6.bindv6only*. Set it before listening or resolving an address.

*RDMA_OPTION_ID_ACK_TIMEOUT* (uint8_t)
	The queue pair's _timeout_, as in *ibv_modify_qp*(3): 17 by default, and 31
	for anything higher. It is for reliable connections alone. Set it before
	connecting or accepting. A listener's passes to its connections.

## Level RDMA_OPTION_IB

*RDMA_OPTION_IB_PATH* (an array of struct ibv_path_data)
	Stands in for *rdma_resolve_route*(3) on an id whose address is resolved, and
	raises *RDMA_CM_EVENT_ROUTE_RESOLVED*. It takes the first entry whose flags are
	exactly *IBV_PATH_FLAG_GMP*, *IBV_PATH_FLAG_PRIMARY* and
	*IBV_PATH_FLAG_BIDIRECTIONAL*. The record's GIDs and LIDs are shown in the
	route, but packets go by the id's addresses.

# RETURN VALUE

0, or -1 with _errno_ set. With *SHUNT_LOG=warn*, shunt also says in words what
was wrong.

# ERRORS

*ENOSYS*
	The level or the option is unknown.

*EINVAL*
	_optlen_ is wrong, the option does not suit the id's state or type, or no path
	has the right flags.

*EFAULT*
	_optval_ is null.

*EBADF*
	The id was inherited by *fork*(2).

# EXAMPLES

Mark a connection with DSCP 26:

```
uint8_t tos = 26 << 2;
rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS,
                &tos, sizeof tos);
rdma_resolve_route(id, 2000);
```

# SEE ALSO

*rdma_set_option*(3), *shunt-run*(1), *shunt-settings*(7),
_PREFIX/share/doc/shunt/docs/reference/verbs.md_
