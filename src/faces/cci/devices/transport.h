/* CCI's transports, each as a choice among our paths. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct transport {
	const char *name; /* also the scheme of its URIs */
	unsigned paths;   /* SHUNT_PATH_ bits */
	unsigned priority;
	bool has_sm_names; /* an endpoint is FOLDER/HOST/PID/ID, and not HOST:PORT */
};

/* Finds a transport by name, in any letter case. Returns NULL if there is none. */
const struct transport *transport_named(const char *name, size_t length);
/* Whether the list in the environment variable CCI_CTP allows the transport. */
bool transport_wanted(const struct transport *transport);
