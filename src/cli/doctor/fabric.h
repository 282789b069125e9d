/* What this host has for RDMA: a device, its files, a port that is up, an address and rdma-core. */
#pragma once

#include "base/settings.h"
#include "cli/doctor/finding.h"

#include <netdb.h>

struct fabric {
	bool has_device;
	char port[2 * (NAME_MAX + 1)]; /* the best, as in "mlx5_0:1" */
	char address[NI_MAXHOST];
};

/* True if a connection is worth trying. Otherwise it fills in the finding. */
bool fabric_examine(struct fabric *fabric, const struct settings *settings, int timeout_s, struct finding *finding);
