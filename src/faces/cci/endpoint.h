/* The CCI face's object behind a cci_endpoint_t. */
#pragma once

#include <cci.h>
#include <pthread.h>
#include <shunt.h>

#include "base/list.h"
#include "faces/cci/devices/device.h"
#include "faces/cci/directory.h"

struct endpoint {
	struct cci_endpoint visible;
	shunt_endpoint *core;
	struct directory directory;
	pthread_mutex_t lock; /* for the lists, and for changes to the directory */
	struct list connections, regions;
	struct list node; /* among all endpoints */
	char *uri;
	int os_handle; /* -1 if the program wanted none */
};

static inline struct endpoint *endpoint_of(cci_endpoint_t *visible)
{
	return container_of(visible, struct endpoint, visible);
}

void endpoints_destroy_all(void);
/* Frees the face's part of each registration, once shunt_close has freed the core's regions. */
void regions_free(struct endpoint *endpoint);
