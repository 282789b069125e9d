/* Translates between CCI's URIs (tcp://, sm:// and so on) and the core's shunt:// URIs, for connect.c and
 * endpoint.c. */
#pragma once

#include <shunt.h>

#include "faces/cci/devices/device.h"

enum { CORE_URI_MAX = 320 };

/* Returns false if the scheme names no transport that we have, or the URI is too long. */
bool uri_for_core(const char *uri, char out[CORE_URI_MAX]);
/* Opens an endpoint of the core on the device, at the service unless that is NULL, and gives its CCI URI. Whatever the
 * result, a negative errno or 0, the caller frees what was put in *core and *uri. */
int uri_listen(struct device *device, const char *service, shunt_endpoint **core, char **uri);
