#include "faces/verbs/device_files.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/inlining.h"
#include "faces/verbs/face.h"

#define DEVICE "/sys/class/infiniband/shunt0"
#define PORT DEVICE "/ports/1"
#define VERBS "/sys/class/infiniband_verbs"

enum { TEXT_MAX = 64 };

static char tree[PATH_MAX / 2];

/* At load time, since the library's name may be relative to the folder in which the program started. */
static __attribute__((constructor)) void find_tree(void)
{
	Dl_info own;
	char *library = dladdr(tree, &own) ? realpath(own.dli_fname, NULL) : NULL;
	if (library)
		snprintf(tree, sizeof tree, "%.*s/shunt0", (int)(strrchr(library, '/') - library), library);
	free(library);
}

/* What follows `folder` in `path`, if that is the folder or is in it; else NULL. */
static const char *within(const char *path, const char *folder)
{
	const size_t length = strlen(folder);
	return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/') ? path + length : NULL;
}

bool is_device_file(const char *path)
{
	return path &&
	       (within(path, "/sys/class/infiniband") || within(path, VERBS) || within(path, "/dev/infiniband"));
}

const char *device_file_path(const char *path, char room[PATH_MAX])
{
	if (!tree[0])
		return path;
	if (strcmp(path, "/dev/infiniband/uverbs0") == 0 || strcmp(path, "/dev/infiniband/rdma_cm") == 0)
		return "/dev/null";                                 /* a character device that every user may open */
	const char *interface = within(path, DEVICE "/device/net"); /* each of the host's reaches the device */
	int length =
		snprintf(room, PATH_MAX, "%s%s", interface ? "/sys/class/net" : tree, interface ? interface : path);
	return length < PATH_MAX ? room : path;
}

static void format_groups(char *out, const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i += 2)
		out += sprintf(out, "%s%02x%02x", i ? ":" : "", bytes[i], bytes[i + 1]);
}

static const char *const texts[][2] = {
	{ VERBS "/abi_version", "6" },   { VERBS "/uverbs0/abi_version", "1" },   { VERBS "/uverbs0/ibdev", "shunt0" },
	{ DEVICE "/board_id", "shunt" }, { DEVICE "/fw_ver", SHUNT_VERSION },     { DEVICE "/hca_type", "shunt" },
	{ DEVICE "/hw_rev", "0" },       { DEVICE "/node_desc", "shunt0" },       { DEVICE "/node_type", "1: CA" },
	{ PORT "/lid_mask_count", "0" }, { PORT "/link_layer", "InfiniBand" },    { PORT "/phys_state", "5: LinkUp" },
	{ PORT "/pkeys/0", "0xffff" },   { PORT "/rate", "100 Gb/sec (4X EDR)" }, { PORT "/sm_sl", "0" },
	{ PORT "/state", "4: ACTIVE" },
};

static const char *fixed_text(const char *path)
{
	for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
		if (strcmp(path, texts[i][0]) == 0)
			return texts[i][1];
	return NULL;
}

/* Returns NULL for a path that is no attribute. */
static const char *text_of(const char *path, char room[TEXT_MAX])
{
	struct ibv_port_attr port;
	union ibv_gid gid;
	char *end;
	const char *index = within(path, PORT "/gids");
	shunt_adapter_describe_port(ADAPTER_PORT, &port);
	shunt_adapter_gid(ADAPTER_PORT, 0, &gid);
	if (strcmp(path, DEVICE "/node_guid") == 0 || strcmp(path, DEVICE "/sys_image_guid") == 0)
		format_groups(room, (const uint8_t *)&gid.global.interface_id, sizeof gid.global.interface_id);
	else if (strcmp(path, PORT "/lid") == 0 || strcmp(path, PORT "/sm_lid") == 0)
		snprintf(room, TEXT_MAX, "%#x", port.lid);
	else if (strcmp(path, PORT "/cap_mask") == 0)
		snprintf(room, TEXT_MAX, "%#010x", port.port_cap_flags);
	else if (index && index[0] && index[1] &&
	         shunt_adapter_gid(ADAPTER_PORT, (uint32_t)strtoul(index + 1, &end, 10), &gid) != -EINVAL && !*end)
		format_groups(room, gid.raw, sizeof gid.raw);
	else
		return fixed_text(path);
	return room;
}

/* Replaces the empty file that `fd` names with a memfd. */
static OUT_OF_LINE void fill(int fd)
{
	char name[sizeof "/proc/self/fd/-2147483648"], target[sizeof tree + sizeof PORT + TEXT_MAX] = "",
											  room[TEXT_MAX];
	snprintf(name, sizeof name, "/proc/self/fd/%d", fd);
	const char *inside = readlink(name, target, sizeof target - 1) > 0 ? within(target, tree) : NULL;
	const char *text = inside ? text_of(inside, room) : NULL;
	const int memory = text ? memfd_create("shunt0", MFD_CLOEXEC) : -1;
	if (memory < 0)
		return;
	if (pwritev(memory, (const struct iovec[]){ { (void *)text, strlen(text) }, { "\n", 1 } }, 2, 0) > 0)
		dup3(memory, fd, fcntl(fd, F_GETFD) == FD_CLOEXEC ? O_CLOEXEC : 0);
	close(memory);
}

static bool may_be_attribute(const char *path)
{
	static const char *const varying[] = { "node_guid", "sys_image_guid", "lid", "sm_lid", "cap_mask" };
	const char *name = basename(path);
	bool is_known = name[strspn(name, "0123456789")] == '\0';
	for (size_t i = 0; i < sizeof varying / sizeof *varying; i++)
		is_known |= strcmp(name, varying[i]) == 0;
	for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
		is_known |= strcmp(name, basename(texts[i][0])) == 0;
	return is_known;
}

int device_file_opened(int fd, const char *path, int flags)
{
	const int saved = errno;
	if (fd >= 0 && tree[0] && !(flags & (O_ACCMODE | O_PATH | O_DIRECTORY)) && may_be_attribute(path))
		fill(fd);
	errno = saved;
	return fd;
}

bool device_file_refuses(const char *path, int flags)
{
	if (!is_device_file(path) || within(path, "/dev") || !(flags & O_ACCMODE))
		return false;
	errno = EACCES;
	return true;
}
