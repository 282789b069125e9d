/* Checks what RDMA needs on this host: a device, its files in /dev, an active port, an IP address and rdma-core. */
#pragma once

#include "base/settings.h"
#include "cli/doctor/finding.h"

#include <netdb.h>

struct fabric {
	bool has_device;
	char port[2 * (NAME_MAX + 1)]; /* the port nearest to being usable, as in "mlx5_0:1" */
	char address[NI_MAXHOST];
};

/* Returns true if an RDMA connection is worth trying. Otherwise fills in the finding with what is missing. */
bool fabric_examine(struct fabric *fabric, const struct settings *settings, int timeout_s, struct finding *finding);
