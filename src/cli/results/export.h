/* The files that a run is saved to. */
#pragma once

#include <stdbool.h>

struct exports {
	const char *json, *csv, *svg_folder; /* each may be NULL */
	bool overwrite;
};
