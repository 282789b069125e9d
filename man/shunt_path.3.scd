shunt_path(3) "shunt" "shunt Manual"

# NAME

shunt_path, shunt_reason - say which path a connection took, and why

# SYNOPSIS

```
#include <shunt.h>

const char *shunt_path(const shunt_connection *connection);
const char *shunt_reason(const shunt_connection *connection);
```

# DESCRIPTION

*shunt_path*() gives "shm", "rdma" or "tcp".

*shunt_reason*() says why the connection took that path or, once it has failed,
why it failed. The text is for people, as in "both ends are on one host".

# RETURN VALUE

A string that lasts as long as the connection, and is empty until the answer is
known.

# SEE ALSO

*shunt.h*(3), *shunt_connect*(3), *shunt-settings*(7)
