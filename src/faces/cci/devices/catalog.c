#include "faces/cci/devices/catalog.h"

#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "faces/cci/devices/config.h"
#include "faces/cci/devices/interface.h"

/* Loopback ranks below every other interface, since those reach other hosts too. */
enum { LOOPBACK_PRIORITY = 25 };

struct device *catalog_add(struct catalog *catalog, const char *name)
{
	cci_device_t **devices = reallocarray(catalog->devices, catalog->count + 2, sizeof(cci_device_t *));
	if (!devices)
		return NULL;
	catalog->devices = devices;
	struct device *device = device_new(name);
	if (device) {
		device->place = catalog->count;
		devices[catalog->count++] = &device->visible;
	}
	devices[catalog->count] = NULL;
	return device;
}

void catalog_free(struct catalog *catalog)
{
	for (size_t i = 0; i < catalog->count; i++)
		device_free(device_of(catalog->devices[i]));
	free(catalog->devices);
	*catalog = (struct catalog){ 0 };
}

static struct device *add_found(struct catalog *catalog, const char *name, const char *transport)
{
	struct device *device = catalog_add(catalog, name);
	if (device) {
		device->transport = transport_named(transport, strlen(transport));
		device->visible.transport = transport;
	}
	return device;
}

static bool has_device(const struct catalog *catalog, const char *name)
{
	for (cci_device_t **device = catalog->devices; *device; device++)
		if (strcmp((*device)->name, name) == 0)
			return true;
	return false;
}

static int discover(struct catalog *catalog, const struct ifaddrs *interfaces)
{
	char address[INET6_ADDRSTRLEN];
	for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
		if (!interface_address(interface, AF_INET, address) || has_device(catalog, interface->ifa_name))
			continue;
		struct device *device = add_found(catalog, interface->ifa_name, "tcp");
		if (!device)
			return CCI_ENOMEM;
		memcpy(device->address, address, sizeof address);
		if (interface->ifa_flags & IFF_LOOPBACK)
			device->priority = LOOPBACK_PRIORITY;
	}
	return add_found(catalog, "any", "shunt") && add_found(catalog, "sm", "sm") ? CCI_SUCCESS : CCI_ENOMEM;
}

static bool is_usable(const struct device *device)
{
	const char *debug = secure_getenv("CCI_DEBUG");
	if (!device->transport && debug && *debug)
		fprintf(stderr, "cci: line %d: leaving out [%s]: shunt has no transport \"%s\"\n", device->line,
		        device->visible.name, device->visible.transport);
	return device->transport && transport_wanted(device->transport);
}

static void drop_unusable(struct catalog *catalog)
{
	size_t kept = 0;
	for (size_t i = 0; i < catalog->count; i++) {
		if (is_usable(device_of(catalog->devices[i])))
			catalog->devices[kept++] = catalog->devices[i];
		else
			device_free(device_of(catalog->devices[i]));
	}
	catalog->count = kept;
	catalog->devices[kept] = NULL;
}

static unsigned priority_of(const struct device *device)
{
	return device->priority == UNSET ? device->transport->priority : (unsigned)device->priority;
}

static int better_first(const void *left, const void *right)
{
	const struct device *a = device_of(*(cci_device_t *const *)left), *b = device_of(*(cci_device_t *const *)right);
	if (a->visible.up != b->visible.up)
		return a->visible.up ? -1 : 1;
	if (a->is_default != b->is_default)
		return a->is_default ? -1 : 1;
	if (priority_of(a) != priority_of(b))
		return priority_of(a) > priority_of(b) ? -1 : 1;
	if (a->visible.rate != b->visible.rate)
		return a->visible.rate > b->visible.rate ? -1 : 1;
	return a->place < b->place ? -1 : 1;
}

static int fill(struct catalog *catalog, const struct ifaddrs *interfaces)
{
	const char *file = secure_getenv("CCI_CONFIG");
	if (!(catalog->devices = calloc(1, sizeof(cci_device_t *))))
		return CCI_ENOMEM;
	int status = file && *file ? config_read(file, catalog) : discover(catalog, interfaces);
	if (status != CCI_SUCCESS)
		return status;
	drop_unusable(catalog);
	for (size_t i = 0; i < catalog->count; i++)
		interface_describe(device_of(catalog->devices[i]), interfaces);
	qsort(catalog->devices, catalog->count, sizeof(cci_device_t *), better_first);
	return CCI_SUCCESS;
}

int catalog_load(struct catalog *catalog)
{
	struct ifaddrs *interfaces;
	/* A sandbox may forbid listing the interfaces. Devices that name no interface work all the same. */
	if (getifaddrs(&interfaces) < 0)
		interfaces = NULL;
	int status = fill(catalog, interfaces);
	if (status != CCI_SUCCESS)
		catalog_free(catalog);
	if (interfaces)
		freeifaddrs(interfaces);
	return status;
}
