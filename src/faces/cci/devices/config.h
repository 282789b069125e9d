/* The file that CCI_CONFIG names. */
#pragma once

#include "faces/cci/devices/catalog.h"

/* Adds a device for each section. A status cannot say what is wrong with a file, so with CCI_ERROR one line on standard
 * error does. */
int config_read(const char *path, struct catalog *catalog);
