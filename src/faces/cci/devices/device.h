/* The CCI face's object behind a cci_device_t, and the settings that a configuration file can give it. */
#pragma once

#include <cci.h>
#include <netinet/in.h>

#include "base/list.h"
#include "faces/cci/devices/transport.h"

enum { UNSET = -1, DEVICE_INFO_MAX = 320, DEVICE_PROBLEM_MAX = 320 };

struct device {
	struct cci_device visible;
	const struct transport *transport; /* NULL if shunt lacks the transport that it names */
	size_t setting_count;
	size_t place; /* in the order found */
	int line;     /* of its section; 0 if it is not from a file */
	int priority; /* or UNSET */
	bool is_default;
	char address[INET6_ADDRSTRLEN]; /* empty for all */
	uint32_t port;
	const char *interface, *sm_folder;
	int64_t sm_pid; /* or UNSET */
	_Atomic uint32_t sm_next_id;
	char info[DEVICE_INFO_MAX];
};

static inline struct device *device_of(cci_device_t *visible)
{
	return container_of(visible, struct device, visible);
}

/* NULL if there is no memory. */
struct device *device_new(const char *name);
/* Applies one `key = value` setting. Returns a CCI status; CCI_EINVAL comes with a sentence in `problem`. */
int device_set(struct device *device, const char *key, const char *value, char problem[DEVICE_PROBLEM_MAX]);
void device_free(struct device *device);
