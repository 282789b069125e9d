#include "faces/cci/devices/transport.h"

#include <shunt.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"

/* A transport says how to reach other hosts. On this one they all get shared memory, unless SHUNT_PATH forbids it. */
static const struct transport transports[] = {
	{ "shunt", SHUNT_PATH_SHM | SHUNT_PATH_RDMA | SHUNT_PATH_TCP, 60, false },
	{ "verbs", SHUNT_PATH_SHM | SHUNT_PATH_RDMA, 50, false },
	{ "tcp", SHUNT_PATH_SHM | SHUNT_PATH_TCP, 30, false },
	{ "sock", SHUNT_PATH_SHM | SHUNT_PATH_TCP, 30, false },
	{ "sm", SHUNT_PATH_SHM, 20, true },
};

const struct transport *transport_named(const char *name, size_t length)
{
	for (size_t i = 0; i < COUNT_OF(transports); i++)
		if (strlen(transports[i].name) == length && strncasecmp(transports[i].name, name, length) == 0)
			return &transports[i];
	return NULL;
}

static bool is_listed(const struct transport *transport, const char *list)
{
	static const char gaps[] = ", \t^";
	for (size_t length; *(list += strspn(list, gaps)); list += length) {
		length = strcspn(list, gaps);
		if (transport_named(list, length) == transport)
			return true;
	}
	return false;
}

bool transport_wanted(const struct transport *transport)
{
	const char *list = secure_getenv("CCI_CTP");
	if (!list || !*(list += strspn(list, " \t")))
		return true;
	bool excludes = *list == '^';
	return is_listed(transport, list) != excludes;
}
