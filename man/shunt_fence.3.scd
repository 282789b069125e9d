shunt_fence(3) "shunt" "shunt Manual"

# NAME

shunt_fence - wait for a connection's earlier operations

# SYNOPSIS

```
#include <shunt.h>

int shunt_fence(shunt_connection *connection, void *context,
                unsigned flags);
```

# DESCRIPTION

*shunt_fence*() posts an operation that does nothing, and so completes when all
earlier ones have. Later ones wait for it. With *SHUNT_WAIT*, it tells when a run
of *SHUNT_QUIET* operations has ended; each that failed has its own event.

# RETURN VALUE

0, or an error of every operation in *shunt.h*(3).

# SEE ALSO

*shunt.h*(3), *shunt_put*(3)
