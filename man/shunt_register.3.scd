shunt_register(3) "shunt" "shunt Manual"

# NAME

shunt_register, shunt_allocate, shunt_address, shunt_handle_of,
shunt_deregister - make memory a region for one-sided access

# SYNOPSIS

```
#include <shunt.h>

int shunt_register(shunt_endpoint *endpoint, void *address,
                   size_t size, unsigned rights,
                   shunt_region **region);
int shunt_allocate(shunt_endpoint *endpoint, size_t size,
                   unsigned rights, shunt_region **region);
void *shunt_address(const shunt_region *region);
struct shunt_handle shunt_handle_of(const shunt_region *region);
int shunt_deregister(shunt_region *region);
```

# DESCRIPTION

*shunt_register*() makes a region of your memory. That must stay mapped, and
writable if anything is to write to it, until it is deregistered. Under
*shunt-run*(1), in a program with one thread, its pages may be shared in place, and
peers on this host then reach it with no system call.

*shunt_allocate*() makes a region of zeroed, page-aligned memory, which peers on
this host reach with no system call in any program. It takes one descriptor. *shunt_address*() gives where
either kind starts.

_rights_ says what peers may do: any of *SHUNT_READ*, *SHUNT_WRITE* and
*SHUNT_ATOMIC*. With none, the region serves only as the local side of an access.

*shunt_handle_of*() gives 32 bytes that name the region to any peer of its
endpoint. Send them as they are; they need no alignment.

*shunt_deregister*() frees the region, and its memory if that was allocated here.
It waits up to a second for accesses under way. Once it returns 0, nothing touches
the memory.

# RETURN VALUE

The calls that return *int* give 0 or a negative errno.

# ERRORS

*-EINVAL*
	_size_ is 0, _address_ is null, or a right is unknown.

*-EFAULT*
	Part of the range is not mapped.

*-ENOSPC*
	The endpoint has 1,048,576 regions.

*-ENOMEM*
	Memory is short.

*-EBUSY*
	From *shunt_deregister*(): an access is still under way. The handle is void
	all the same. Keep the memory, and try again.

# SEE ALSO

*shunt.h*(3), *shunt_put*(3), *shunt_add*(3),
_PREFIX/share/doc/shunt/docs/reference/security.md_
