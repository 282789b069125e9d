#include "faces/cci/uri.h"

#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "faces/cci/devices/number.h"

#define SEPARATOR "://"

/* Above the ports that the kernel hands out by default. */
enum { SM_FIRST_PORT = 61000, SM_PORTS = 4096 };
/* How many names in use to skip. A process with the same pid in another PID namespace may hold some. */
enum { SM_ATTEMPTS = 64 };

/* FNV-1a. Doubled slashes count as one, as in a file system. */
static uint64_t hash_name(const char *name)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);
	for (; *name; name++)
		if (name[0] != '/' || name[1] != '/')
			hash = (hash ^ (unsigned char)*name) * UINT64_C(0x100000001b3);
	return hash ^ hash >> 32;
}

/* Hashes an sm name to one of 2^35 addresses and ports in 127.64.0.0 to 127.191.255.255, which are all this host.
 * Programs compute each other's sm names, so a name alone must lead to its endpoint, and the same in every release. */
static void core_uri_of_sm_name(const char *name, char out[CORE_URI_MAX])
{
	uint64_t hash = hash_name(name);
	snprintf(out, CORE_URI_MAX, "shunt://127.%u.%u.%u:%u", 64 + (unsigned)(hash & 127), (unsigned)(hash >> 8 & 255),
	         (unsigned)(hash >> 16 & 255), SM_FIRST_PORT + (unsigned)(hash >> 24) % SM_PORTS);
}

bool uri_for_core(const char *uri, char out[CORE_URI_MAX])
{
	const char *separator = strstr(uri, SEPARATOR);
	const struct transport *transport = separator ? transport_named(uri, (size_t)(separator - uri)) : NULL;
	if (!transport)
		return false;
	if (!transport->has_sm_names)
		return snprintf(out, CORE_URI_MAX, "shunt%s", separator) < CORE_URI_MAX;
	core_uri_of_sm_name(separator + strlen(SEPARATOR), out);
	return true;
}

/* Like asprintf, but frees the old *out, and leaves it NULL on failure. */
__attribute__((format(printf, 2, 3))) static int replace_text(char **out, const char *format, ...)
{
	va_list arguments;
	free(*out);
	va_start(arguments, format);
	int length = vasprintf(out, format, arguments);
	va_end(arguments);
	if (length >= 0)
		return 0;
	*out = NULL;
	return -ENOMEM;
}

static int listen_at_sm_name(const struct device *device, uint32_t pid, uint32_t id, shunt_endpoint **core, char **uri)
{
	char host[HOST_NAME_MAX + 1] = "", core_uri[CORE_URI_MAX];
	gethostname(host, HOST_NAME_MAX);
	int error = replace_text(uri, "sm://%s/%s/%u/%u", device->sm_folder, host, pid, id);
	if (error)
		return error;
	return uri_for_core(*uri, core_uri) ? shunt_open(core_uri, core) : -EINVAL;
}

static int listen_at_next_sm_name(struct device *device, shunt_endpoint **core, char **uri)
{
	uint32_t pid = device->sm_pid == UNSET ? (uint32_t)getpid() : (uint32_t)device->sm_pid;
	int error = -EADDRINUSE;
	for (int attempt = 0; attempt < SM_ATTEMPTS && error == -EADDRINUSE; attempt++)
		error = listen_at_sm_name(device, pid, device->sm_next_id++, core, uri);
	return error;
}

static int listen_at_sm_service(const struct device *device, const char *service, shunt_endpoint **core, char **uri)
{
	uint32_t pid, id;
	const char *slash = number_at(service, UINT32_MAX, &pid);
	if (!slash || *slash != '/' || !whole_number(slash + 1, UINT32_MAX, &id))
		return -EINVAL;
	return listen_at_sm_name(device, pid, id, core, uri);
}

static int listen_at_port(const struct device *device, const char *service, shunt_endpoint **core, char **uri)
{
	char core_uri[CORE_URI_MAX];
	uint32_t port = device->port;
	if (service && !whole_number(service, UINT16_MAX, &port))
		return -EINVAL;
	snprintf(core_uri, sizeof core_uri, strchr(device->address, ':') ? "shunt://[%s]:%u" : "shunt://%s:%u",
	         device->address, port);
	int error = shunt_open(core_uri, core);
	return error ? error : replace_text(uri, "%s%s", device->transport->name, strstr(shunt_uri(*core), SEPARATOR));
}

int uri_listen(struct device *device, const char *service, shunt_endpoint **core, char **uri)
{
	if (!device->transport->has_sm_names)
		return listen_at_port(device, service, core, uri);
	return service ? listen_at_sm_service(device, service, core, uri) : listen_at_next_sm_name(device, core, uri);
}
