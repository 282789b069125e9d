#include "cli/run/privilege.h"

#include <endian.h>
#include <linux/capability.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { CAPABILITIES_IN_A_WORD = 32, MAP_LINE_MAX = 64 };

static bool may_gain_privileges(void)
{
	return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
}

static bool mount_allows_privileges(const char *path)
{
	struct statvfs mount;
	return statvfs(path, &mount) < 0 || !(mount.f_flag & ST_NOSUID);
}

static bool is_mapped(const char *map_name, unsigned long id)
{
	FILE *map = fopen(map_name, "re");
	if (!map)
		return true;
	bool found = false;
	for (char line[MAP_LINE_MAX]; !found && fgets(line, sizeof line, map);) {
		enum { INSIDE, OUTSIDE, COUNT, FIELDS };
		unsigned long range[FIELDS];
		char *rest = line;
		for (int i = 0; i < FIELDS; i++)
			range[i] = strtoul(rest, &rest, 10);
		found = id - range[INSIDE] < range[COUNT];
	}
	fclose(map);
	return found;
}

static enum privilege identity_gained(const struct stat *status)
{
	bool sets_user = (status->st_mode & S_ISUID) && status->st_uid != getuid();
	bool sets_group = (status->st_mode & S_ISGID) && (status->st_mode & S_IXGRP) && status->st_gid != getgid();
	/* The kernel ignores both bits of a file whose owner or group is unknown in this user namespace. */
	if (!(sets_user || sets_group) || !may_gain_privileges() || !is_mapped("/proc/self/uid_map", status->st_uid) ||
	    !is_mapped("/proc/self/gid_map", status->st_gid))
		return PRIVILEGE_NONE;
	return sets_user ? PRIVILEGE_USER : PRIVILEGE_GROUP;
}

/* Whether exec would give the process any permitted capability, by the rule in capabilities(7). */
static bool would_permit_any(const struct vfs_cap_data *file)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct own[VFS_CAP_U32] = { 0 };
	syscall(SYS_capget, &header, own);
	bool may_gain = may_gain_privileges();
	for (unsigned long number = 0; number < (unsigned long)VFS_CAP_U32 * CAPABILITIES_IN_A_WORD; number++) {
		unsigned long word = CAP_TO_INDEX(number);
		unsigned bit = 1U << (number % CAPABILITIES_IN_A_WORD);
		bool is_inherited = le32toh(file->data[word].inheritable) & own[word].inheritable & bit;
		bool is_given =
			(le32toh(file->data[word].permitted) & bit) && prctl(PR_CAPBSET_READ, number, 0, 0, 0) == 1;
		if ((is_inherited || is_given) && (may_gain || (own[word].permitted & bit)))
			return true;
	}
	return false;
}

static bool gains_capabilities(const char *path)
{
	/* Capabilities that belong to another user namespace read as a longer record, and do not apply here. */
	struct vfs_cap_data file;
	if (getuid() == 0 || getxattr(path, "security.capability", &file, sizeof file) != sizeof file)
		return false;
	return (le32toh(file.magic_etc) & VFS_CAP_FLAGS_EFFECTIVE) || would_permit_any(&file);
}

enum privilege privilege_gained(const char *path, const struct stat *status)
{
	enum privilege gained = identity_gained(status);
	if (gained == PRIVILEGE_NONE && gains_capabilities(path))
		gained = PRIVILEGE_CAPABILITIES;
	return gained != PRIVILEGE_NONE && mount_allows_privileges(path) ? gained : PRIVILEGE_NONE;
}
