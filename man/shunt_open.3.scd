shunt_open(3) "shunt" "shunt Manual"

# NAME

shunt_open, shunt_uri, shunt_close - open and close an endpoint

# SYNOPSIS

```
#include <shunt.h>

int shunt_open(const char *uri, shunt_endpoint **endpoint);
const char *shunt_uri(const shunt_endpoint *endpoint);
void shunt_close(shunt_endpoint *endpoint);
```

# DESCRIPTION

*shunt_open*() makes an endpoint that listens at _uri_, which is
*shunt://*_HOST_:_PORT_ with an IPv6 host in brackets. The port is a TCP port. No
port, or 0, takes a free one. No host, or a null _uri_, listens on every address.
An endpoint that only connects listens too.

*shunt_uri*() gives what peers connect to. For an endpoint on every address, it
names the IPv4 address of the first running interface other than loopback, or
else 127.0.0.1.

*shunt_close*() disconnects, waiting up to a second for operations under way. It
then frees every connection, region and event, and the text from *shunt_uri*().

# RETURN VALUE

*shunt_open*() returns 0 or a negative errno.

# ERRORS

*-EINVAL*
	_uri_ is malformed, or one of *shunt-settings*(7) is wrong.

*-EHOSTUNREACH*
	The host's name does not resolve.

*-EADDRINUSE*, *-EADDRNOTAVAIL*, *-EACCES*
	As for *bind*(2).

*-EMFILE*, *-ENOMEM*
	Descriptors or memory are short.

# SEE ALSO

*shunt.h*(3), *shunt_connect*(3), *shunt_next*(3)
