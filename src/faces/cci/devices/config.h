/* Reads the configuration file that CCI_CONFIG names, for catalog.c. */
#pragma once

#include "faces/cci/devices/catalog.h"

/* Adds a device for each section, and returns a CCI status. A status cannot say what is wrong with a file, so CCI_ERROR
 * comes with one line on standard error. */
int config_read(const char *path, struct catalog *catalog);
