#include "cli/doctor/fabric.h"

#include "cli/doctor/isolate.h"
#include "cli/kernel_file.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEVICES "/sys/class/infiniband"
#define MANAGER "/dev/infiniband/rdma_cm"

enum { STATE_INIT = 2, STATE_ACTIVE = 4, STATE_TEXT_MAX = 32 };
enum readiness { NO_PORT, PORT_DOWN, PORT_WITHOUT_ADDRESS, PORT_READY };

struct port_scan {
	enum readiness readiness;
	char state[STATE_TEXT_MAX]; /* of the best port, as in "4: ACTIVE" */
	char ports[NAME_LIST_MAX];
};

/* Whether the network interface belongs to the port in `folder`. RoCE lists its interfaces, including VLANs, in the GID
 * table. An InfiniBand port's interfaces are those of the same card. */
static bool port_has_interface(const char *folder, const char *interface)
{
	char path[PATH_MAX], name[IF_NAMESIZE + 1];
	glob_t entries = { 0 };
	snprintf(path, sizeof path, "%s/../../device/net/%s", folder, interface);
	bool has = access(path, F_OK) == 0;
	snprintf(path, sizeof path, "%s/gid_attrs/ndevs/*", folder);
	glob(path, 0, NULL, &entries);
	for (size_t i = 0; !has && i < entries.gl_pathc; i++)
		has = kernel_file_read(name, sizeof name, "%s", entries.gl_pathv[i]) && strcmp(name, interface) == 0;
	globfree(&entries);
	return has;
}

/* Finds an IP address of the port. getifaddrs lists IPv4 addresses first, so they are preferred. */
static bool find_address(const char *folder, char out[NI_MAXHOST])
{
	struct ifaddrs *all;
	if (getifaddrs(&all) < 0)
		return false;
	bool found = false;
	for (const struct ifaddrs *entry = all; entry && !found; entry = entry->ifa_next) {
		int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
		found = (family == AF_INET || family == AF_INET6) && entry->ifa_flags & IFF_UP &&
		        port_has_interface(folder, entry->ifa_name) &&
		        getnameinfo(entry->ifa_addr,
		                    family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6), out,
		                    NI_MAXHOST, NULL, 0, NI_NUMERICHOST) == 0;
	}
	freeifaddrs(all);
	return found;
}

static void examine_port(const char *folder, const struct settings *settings, struct fabric *fabric,
                         struct port_scan *scan)
{
	char device[NAME_MAX + 1], name[sizeof fabric->port], state[STATE_TEXT_MAX];
	const char *rest = folder + sizeof DEVICES, *number = strrchr(folder, '/') + 1;
	snprintf(device, sizeof device, "%.*s", (int)strcspn(rest, "/"), rest);
	snprintf(name, sizeof name, "%s:%.*s", device, NAME_MAX, number);
	name_list_add(scan->ports, "", name);
	if (scan->readiness == PORT_READY || (*settings->rdma_device && strcmp(device, settings->rdma_device) != 0) ||
	    (settings->rdma_port && strtoul(number, NULL, 10) != settings->rdma_port))
		return;
	kernel_file_read(state, sizeof state, "%s/state", folder);
	enum readiness readiness = strtol(state, NULL, 10) != STATE_ACTIVE ? PORT_DOWN
	                           : find_address(folder, fabric->address) ? PORT_READY
	                                                                   : PORT_WITHOUT_ADDRESS;
	if (readiness <= scan->readiness)
		return;
	scan->readiness = readiness;
	memcpy(scan->state, state, sizeof state);
	memcpy(fabric->port, name, sizeof name);
}

static struct port_scan scan_ports(const struct settings *settings, struct fabric *fabric)
{
	struct port_scan scan = { 0 };
	glob_t folders = { 0 };
	glob(DEVICES "/*/ports/*", 0, NULL, &folders);
	for (size_t i = 0; i < folders.gl_pathc; i++)
		examine_port(folders.gl_pathv[i], settings, fabric, &scan);
	globfree(&folders);
	return scan;
}

/* Sets the bool at `data` once the libraries have loaded, to tell a missing provider from missing libraries. */
static int load_rdma_core(void *data)
{
	void *verbs = dlopen("libibverbs.so.1", RTLD_LAZY);
	void *symbol = verbs && dlopen("librdmacm.so.1", RTLD_LAZY) ? dlsym(verbs, "ibv_get_device_list") : NULL;
	if (!symbol)
		return fail("rdma-core cannot be loaded: %s", dlerror());
	*(bool *)data = true;
	void *(*list_devices)(int *count);
	int count = 0;
	memcpy(&list_devices, &symbol, sizeof symbol);
	return list_devices(&count) && count > 0 ? 0 : fail("libibverbs finds no device that it can drive");
}

static bool explain_software(int timeout_s, struct finding *finding)
{
	bool is_loaded = false;
	struct child_result child_result;
	if (isolate(load_rdma_core, &is_loaded, sizeof is_loaded, timeout_s, &child_result))
		return false;
	finding_cause(finding, "%s", child_result.problem);
	if (child_result.signal || child_result.timed_out)
		return true;
	finding_remedy(finding, "%s",
	               is_loaded ? "install the device's provider (ibverbs-providers on Debian), and make "
	                           "/dev/infiniband/uverbs* available"
	                         : "install rdma-core (on Debian: libibverbs1, librdmacm1 and ibverbs-providers)");
	return true;
}

static bool explain_port(const struct fabric *fabric, const struct port_scan *scan, struct finding *finding)
{
	if (scan->readiness == PORT_DOWN) {
		finding_cause(finding, "no port is active: the state of %s is '%s'", fabric->port, scan->state);
		finding_remedy(finding, "%s",
		               strtol(scan->state, NULL, 10) == STATE_INIT
		                       ? "start a subnet manager, such as opensm"
		                       : "bring its interface up, and check the cable and the switch");
	} else if (scan->readiness == PORT_WITHOUT_ADDRESS) {
		finding_cause(finding, "%s is active, but has no IP address in this network namespace", fabric->port);
		finding_remedy(finding, "give its interface an address; on InfiniBand, run 'modprobe ib_ipoib' first");
	}
	return scan->readiness != PORT_READY;
}

static bool explain_manager(struct finding *finding)
{
	if (access(MANAGER, R_OK | W_OK) == 0)
		return false;
	int error = errno;
	finding_cause(finding, "cannot use " MANAGER ": %s", strerror(error));
	finding_remedy(finding, "%s",
	               error == ENOENT ? "run 'modprobe rdma_ucm'; give a container the files in /dev/infiniband"
	                               : "let this user read and write the files in /dev/infiniband");
	return true;
}

bool fabric_examine(struct fabric *fabric, const struct settings *settings, int timeout_s, struct finding *finding)
{
	struct port_scan scan = scan_ports(settings, fabric);
	fabric->has_device = scan.ports[0];
	if (!fabric->has_device && !*settings->rdma_device) {
		finding_set(finding, VERDICT_ABSENT, "unavailable");
		finding_cause(finding, "this host has no RDMA device");
		return false;
	}
	finding_set(finding, VERDICT_FAILED, "unavailable");
	if (scan.readiness == NO_PORT) {
		finding_cause(finding, "SHUNT_RDMA_DEVICE names no port of this host, which has %s",
		              fabric->has_device ? scan.ports : "none");
		finding_remedy(finding, "correct SHUNT_RDMA_DEVICE, or unset it");
		return false;
	}
	if (explain_manager(finding) || explain_port(fabric, &scan, finding))
		return false;
	return !explain_software(timeout_s, finding);
}
