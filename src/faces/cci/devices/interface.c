#include "faces/cci/devices/interface.h"

#include <arpa/inet.h>
#include <limits.h>
#include <net/if.h>
#include <shunt.h>
#include <string.h>

#include "faces/cci/devices/number.h"

enum { BITS_IN_MEGABIT = 1000000 };

bool interface_address(const struct ifaddrs *interface, int family, char out[INET6_ADDRSTRLEN])
{
	const struct sockaddr_in *v4 = (const void *)interface->ifa_addr;
	const struct sockaddr_in6 *v6 = (const void *)interface->ifa_addr;
	int found = interface->ifa_addr ? interface->ifa_addr->sa_family : AF_UNSPEC;
	if (family != AF_UNSPEC && family != found)
		return false;
	if (found == AF_INET)
		return inet_ntop(AF_INET, &v4->sin_addr, out, INET6_ADDRSTRLEN);
	/* A link-local address means nothing to a peer without the peer's own interface. */
	return found == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr) &&
	       inet_ntop(AF_INET6, &v6->sin6_addr, out, INET6_ADDRSTRLEN);
}

/* The loopback interface lists one address, and answers to all of 127/8. */
static bool has_address(const struct ifaddrs *interface, const char *wanted)
{
	char address[INET6_ADDRSTRLEN];
	return interface_address(interface, AF_UNSPEC, address) &&
	       (strcmp(address, wanted) == 0 ||
	        (interface->ifa_flags & IFF_LOOPBACK && strncmp(wanted, "127.", 4) == 0));
}

static const struct ifaddrs *find_by_address(const struct ifaddrs *interface, const char *address)
{
	while (interface && !has_address(interface, address))
		interface = interface->ifa_next;
	return interface;
}

/* Also gives the device its address. The exact name is preferred to another letter case, and IPv4 to IPv6. */
static const struct ifaddrs *find_by_name(const struct ifaddrs *interfaces, struct device *device)
{
	static const struct {
		int (*compare)(const char *, const char *);
		int family;
	} passes[] = { { strcmp, AF_INET }, { strcmp, AF_INET6 }, { strcasecmp, AF_INET }, { strcasecmp, AF_INET6 } };

	for (size_t i = 0; i < sizeof passes / sizeof *passes; i++)
		for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next)
			if (passes[i].compare(interface->ifa_name, device->interface) == 0 &&
			    interface_address(interface, passes[i].family, device->address))
				return interface;
	return NULL;
}

static uint64_t read_rate(const char *name)
{
	char path[PATH_MAX], text[16];
	uint32_t megabits = 0;
	snprintf(path, sizeof path, "/sys/class/net/%s/speed", name);
	FILE *file = fopen(path, "re");
	if (!file)
		return 0;
	if (fgets(text, sizeof text, file))
		number_at(text, INT32_MAX, &megabits);
	fclose(file);
	return (uint64_t)megabits * BITS_IN_MEGABIT;
}

/* Takes `text` if it is a slot, as in 0000:3b:00.1. */
static void take_pci_slot(const char *text, struct cci_device *device)
{
	static const char ends[] = "::.";
	uint32_t fields[sizeof ends];
	for (size_t i = 0; i < sizeof ends; i++) {
		char *end;
		fields[i] = (uint32_t)strtoul(text, &end, 16);
		if (end == text || *end != ends[i])
			return;
		text = end + 1;
	}
	device->pci.domain = fields[0];
	device->pci.bus = fields[1];
	device->pci.dev = fields[2];
	device->pci.func = fields[3];
}

/* The last slot on the way to the interface is its card's; those before are bridges. */
static void read_pci_slot(const char *name, struct cci_device *device)
{
	char link[PATH_MAX], path[PATH_MAX], *rest = path;
	snprintf(link, sizeof link, "/sys/class/net/%s/device", name);
	if (realpath(link, path))
		while (rest)
			take_pci_slot(strsep(&rest, "/"), device);
}

static void write_info(struct device *device, const char *state, const char *subject)
{
	unsigned paths = device->transport->paths;
	snprintf(device->info, sizeof device->info, "%s%s; paths:%s%s%s", state, subject,
	         paths & SHUNT_PATH_SHM ? " shm" : "", paths & SHUNT_PATH_RDMA ? " rdma" : "",
	         paths & SHUNT_PATH_TCP ? " tcp" : "");
}

static void describe_bound(struct device *device, const struct ifaddrs *interfaces)
{
	bool by_address = device->address[0];
	const struct ifaddrs *interface =
		by_address ? find_by_address(interfaces, device->address) : find_by_name(interfaces, device);
	if (!interface) {
		write_info(device, by_address ? "no interface has the address " : "there is no address on ",
		           by_address ? device->address : device->interface);
		return;
	}
	device->visible.up = (interface->ifa_flags & IFF_UP) != 0;
	device->visible.rate = read_rate(interface->ifa_name);
	read_pci_slot(interface->ifa_name, &device->visible);
	write_info(device, device->visible.up ? "listens on " : "the interface is down for ", device->address);
}

void interface_describe(struct device *device, const struct ifaddrs *interfaces)
{
	if (!device->transport->has_sm_names && (device->address[0] || device->interface)) {
		describe_bound(device, interfaces);
		return;
	}
	device->visible.up = 1;
	write_info(device, "listens on ", device->transport->has_sm_names ? "this host alone" : "every address");
}
