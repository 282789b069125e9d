shunt_add(3) "shunt" "shunt Manual"

# NAME

shunt_add, shunt_compare_swap - change a word of a peer's memory atomically

# SYNOPSIS

```
#include <shunt.h>

int shunt_add(shunt_connection *connection,
              const struct shunt_access *access, uint64_t addend,
              uint64_t *before);
int shunt_compare_swap(shunt_connection *connection,
                       const struct shunt_access *access,
                       uint64_t expected, uint64_t desired,
                       uint64_t *before);
```

# DESCRIPTION

Both act on the 64-bit word at _remote_offset_ in a region that has
*SHUNT_ATOMIC*. _access_ is as in *shunt_put*(3), but _local_, _local_offset_ and
_size_ are not used.

*shunt_add*() adds _addend_. *shunt_compare_swap*() stores _desired_ if the word
equals _expected_; it succeeds either way.

What the word held is the event's _value_. With *SHUNT_WAIT* it is stored in
_before_, unless that is null.

They are atomic with the target program's own atomic instructions too, unless the
target has set *SHUNT_DEVICE_ATOMICS*.

# RETURN VALUE

0 or a negative errno.

# ERRORS

As in *shunt_put*(3). An atomic on a word that is not 8-byte aligned completes
with *-EINVAL*.

# SEE ALSO

*shunt.h*(3), *shunt_put*(3), *shunt_set_option*(3)
