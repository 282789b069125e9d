/* The devices that a process has. */
#pragma once

#include "faces/cci/devices/device.h"

struct catalog {
	cci_device_t **devices; /* ends with NULL */
	size_t count;
};

/* From the file that CCI_CONFIG names, else from the host, best first. On failure the catalog is left empty. */
int catalog_load(struct catalog *catalog);
/* A new device at the end, or NULL if there is no memory. */
struct device *catalog_add(struct catalog *catalog, const char *name);
void catalog_free(struct catalog *catalog);
