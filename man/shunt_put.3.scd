shunt_put(3) "shunt" "shunt Manual"

# NAME

shunt_put, shunt_get - write and read a peer's memory

# SYNOPSIS

```
#include <shunt.h>

int shunt_put(shunt_connection *connection,
              const struct shunt_access *access);
int shunt_get(shunt_connection *connection,
              const struct shunt_access *access);

struct shunt_access {
    struct shunt_handle remote;
    uint64_t remote_offset;
    shunt_region *local;
    size_t local_offset, size;
    const void *message;
    size_t message_size;
    void *context;
    unsigned flags;
};
```

# DESCRIPTION

*shunt_put*() copies _size_ bytes from the region _local_ to the peer's region
_remote_, at their offsets. *shunt_get*() copies them the other way. Both complete
without the target calling the library. The structure may be reused at once, but
leave the local bytes alone until the access completes.

A _message_ that is not null is copied, and sent once the access has succeeded.
*shunt.h*(3) describes _context_ and _flags_.

A put's last byte becomes visible last, and before any later message. A put may
overtake an earlier get unless it has *SHUNT_FENCE*.

The event's _way_ says how the memory was reached:

*SHUNT_WAY_MAPPED*
	This process has the region mapped.

*SHUNT_WAY_KERNEL*
	The kernel copied between the processes.

*SHUNT_WAY_SERVED*
	The peer's library did it.

*SHUNT_WAY_DEVICE*
	An RDMA device did it.

Other events have *SHUNT_WAY_NONE*.

# RETURN VALUE

0 or a negative errno.

# ERRORS

The call returns those of every operation in *shunt.h*(3), and:

*-EINVAL*
	_local_ is not a region of this endpoint, the range is outside it, or the
	connection is *SHUNT_UNRELIABLE*.

*-EMSGSIZE*
	_message_size_ is over *SHUNT_MESSAGE_MAX*.

An access that the peer's region does not admit changes no byte, and completes
with:

*-ENOENT*
	The peer has no such handle.

*-ERANGE*
	The range is outside the region.

*-EACCES*
	The region lacks *SHUNT_WRITE* for a put, or *SHUNT_READ* for a get.

# SEE ALSO

*shunt.h*(3), *shunt_register*(3), *shunt_add*(3),
_PREFIX/share/doc/shunt/docs/reference/endpoints.md_
