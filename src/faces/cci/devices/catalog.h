/* The list of CCI devices, which cci_init loads and cci_get_devices returns. */
#pragma once

#include "faces/cci/devices/device.h"

struct catalog {
	cci_device_t **devices; /* ends with NULL */
	size_t count;
};

/* Loads the devices, best first, from the file that CCI_CONFIG names or else from the host's interfaces. Returns a CCI
 * status; on failure the catalog is left empty. */
int catalog_load(struct catalog *catalog);
/* Appends a new device and returns it, or NULL if there is no memory. */
struct device *catalog_add(struct catalog *catalog, const char *name);
void catalog_free(struct catalog *catalog);
