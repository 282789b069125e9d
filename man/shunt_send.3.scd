shunt_send(3) "shunt" "shunt Manual"

# NAME

shunt_send, shunt_sendv, shunt_reserve, shunt_commit - send a message

# SYNOPSIS

```
#include <shunt.h>

int shunt_send(shunt_connection *connection, const void *data,
               size_t size, void *context, unsigned flags);
int shunt_sendv(shunt_connection *connection,
                const struct iovec *pieces, size_t count,
                void *context, unsigned flags);
int shunt_reserve(shunt_connection *connection, size_t size,
                  void **buffer);
int shunt_commit(shunt_connection *connection, size_t size,
                 void *context, unsigned flags);
```

# DESCRIPTION

*shunt_send*() sends _size_ bytes, which may be none, as one message.
*shunt_sendv*() gathers the message from _count_ pieces. Both copy the bytes
before they return. A message completes when the peer's library has it.

*shunt_reserve*() saves that copy: it lends room for a message where it will
travel from. Write the message there, and *shunt_commit*() at most that size. Do
so soon, because meanwhile the connection sends nothing else. A commit ends the
reservation whatever it returns.

*shunt.h*(3) describes _context_ and _flags_.

# RETURN VALUE

0 or a negative errno.

# ERRORS

Those of every operation in *shunt.h*(3), and:

*-EMSGSIZE*
	The message is over *SHUNT_MESSAGE_MAX*, 65536 bytes.

*-EBUSY*
	From a reserve: the connection already has a reservation.

*-EINVAL*
	From a commit: there is no reservation, or _size_ is more than was reserved.

# SEE ALSO

*shunt.h*(3), *shunt_next*(3), *shunt_put*(3)
