/* The command line of shunt off and shunt on. */
#pragma once

#include "base/off_switch.h"
#include "cli/stat/filter.h"

struct switch_request {
	bool help, turns_off;
	struct filter filter; /* with at most SWITCH_PORTS_MAX ports */
	uint32_t seconds;     /* of --for, or 0 */
};

extern const char off_help[], on_help[];

/* `turns_off` is set already. */
int switch_request_parse(int argc, char **argv, struct switch_request *out);
