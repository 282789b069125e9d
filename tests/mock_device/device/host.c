/* Makes a host that seems to have the device, out of namespaces, so that the product needs no switch for tests. */
#include "mock_device/device/device.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL_DEV "/sys/class/.dev"
#define DEVICE_FOLDER "/sys/class/infiniband/" DEVICE_NAME

static bool write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
	return fd >= 0 && (write(fd, text, strlen(text)) >= 0) & (close(fd) == 0);
}

static bool enter_namespaces(void)
{
	char user[32], group[32];
	snprintf(user, sizeof user, "%u %u 1", getuid(), getuid());
	snprintf(group, sizeof group, "%u %u 1", getgid(), getgid());
	return unshare(CLONE_NEWNS | CLONE_NEWNET) == 0 ||
	       (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET) == 0 && write_file("/proc/self/uid_map", user) &&
	        write_file("/proc/self/setgroups", "deny") && write_file("/proc/self/gid_map", group));
}

static bool show_in_sys(void)
{
	return mount("mock", "/sys/class", "tmpfs", 0, NULL) == 0 && mkdir("/sys/class/infiniband", 0755) == 0 &&
	       mkdir(DEVICE_FOLDER, 0755) == 0 && mkdir(DEVICE_FOLDER "/ports", 0755) == 0 &&
	       mkdir(DEVICE_FOLDER "/ports/1", 0755) == 0 &&
	       write_file(DEVICE_FOLDER "/ports/1/state", "4: ACTIVE\n") &&
	       write_file(DEVICE_FOLDER "/node_type", is_iwarp ? "4: RNIC\n" : "1: CA\n");
}

/* Covers /dev with a folder of links to its real entries, to which one can be added. */
static bool show_in_dev(void)
{
	if (mkdir(REAL_DEV, 0755) != 0 || mount("/dev", REAL_DEV, NULL, MS_BIND | MS_REC, NULL) != 0 ||
	    mount("mock", "/dev", "tmpfs", 0, NULL) != 0 || mkdir("/dev/infiniband", 0755) != 0)
		return false;
	DIR *folder = opendir(REAL_DEV);
	if (!folder)
		return false;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		char real[PATH_MAX], link[PATH_MAX];
		snprintf(real, sizeof real, REAL_DEV "/%s", entry->d_name);
		snprintf(link, sizeof link, "/dev/%s", entry->d_name);
		(void)!symlink(real, link); /* fails only for the names that are there already */
	}
	closedir(folder);
	return write_file("/dev/infiniband/rdma_cm", "");
}

/* On the loopback interface, an address makes its whole subnet local. */
static bool add_address(const char *label, const char *address)
{
	struct ifreq request = { 0 };
	struct sockaddr_in own = { .sin_family = AF_INET, .sin_addr.s_addr = inet_addr(address) };
	snprintf(request.ifr_name, sizeof request.ifr_name, "%s", label);
	memcpy(&request.ifr_addr, &own, sizeof own);
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	bool is_added = ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){ .ifr_name = "lo", .ifr_flags = IFF_UP }) == 0 &&
	                ioctl(fd, SIOCSIFADDR, &request) == 0;
	close(fd);
	return is_added;
}

bool enter_mock_host(void)
{
	return enter_namespaces() && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 && show_in_sys() &&
	       show_in_dev() && add_address("lo:rdma", "192.0.2.1") && add_address("lo:plain", "198.51.100.1");
}
