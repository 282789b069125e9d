#include "cli/results/atomic_file.h"

#include "cli/problem.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct temp_file {
	char target[PATH_MAX], name[PATH_MAX];
	int fd;
};

static int refuse(const char *file, int error)
{
	if (error == EEXIST)
		return fail("'%.300s' exists: choose another name, or add --overwrite", file);
	return fail("cannot write '%.300s': %s", file, strerror(error));
}

/* Resolves symbolic links, so that the rename replaces the file and not a symbolic link to it. */
static bool resolve(const char *file, char out[PATH_MAX])
{
	if (realpath(file, out))
		return true;
	if (errno != ENOENT)
		return false;
	const char *slash = strrchr(file, '/'), *leaf = slash ? slash + 1 : file;
	char folder[PATH_MAX];
	snprintf(folder, sizeof folder, "%.*s.", (int)(leaf - file), file);
	if (!realpath(folder, out))
		return false;
	size_t used = strlen(out);
	errno = ENAMETOOLONG;
	return (size_t)snprintf(out + used, PATH_MAX - used, "/%s", leaf) < PATH_MAX - used;
}

static int choose_mode(const char *file, bool overwrite, mode_t *mode)
{
	struct stat old;
	if (stat(file, &old) == 0) {
		if (!S_ISREG(old.st_mode))
			return fail("cannot write '%.300s': it is %s", file,
			            S_ISDIR(old.st_mode) ? "a folder" : "not a regular file");
		if (!overwrite)
			return refuse(file, EEXIST);
		*mode = old.st_mode & ACCESSPERMS;
		return access(file, W_OK) == 0 ? 0 : refuse(file, errno);
	}
	if (lstat(file, &old) == 0)
		return fail("cannot write '%.300s': it is a link that leads nowhere", file);
	mode_t mask = umask(0);
	umask(mask);
	*mode = DEFFILEMODE & ~mask;
	return 0;
}

static int temp_file_open(struct temp_file *temp_file, const char *file, bool overwrite)
{
	mode_t mode;
	if (choose_mode(file, overwrite, &mode) < 0)
		return FAILED;
	if (!resolve(file, temp_file->target))
		return refuse(file, errno);
	int folder_length = (int)(strrchr(temp_file->target, '/') - temp_file->target);
	if (snprintf(temp_file->name, PATH_MAX, "%.*s/.shunt-XXXXXX", folder_length, temp_file->target) >= PATH_MAX)
		return refuse(file, ENAMETOOLONG);
	temp_file->fd = mkostemp(temp_file->name, O_CLOEXEC);
	if (temp_file->fd < 0)
		return refuse(file, errno);
	/* Ignore a failure: some file systems have no modes, and the file is still usable. */
	fchmod(temp_file->fd, mode);
	return 0;
}

static bool temp_file_fill(const struct temp_file *temp_file, const char *bytes, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t written = write(temp_file->fd, bytes + done, length - done);
		if (written < 0 && errno != EINTR)
			return false;
		done += written < 0 ? 0 : (size_t)written;
	}
	return fsync(temp_file->fd) == 0;
}

/* Renames the file into place. Without `overwrite` it replaces nothing: another run may have created the target since
 * the check. */
static bool temp_file_publish(const struct temp_file *temp_file, bool overwrite)
{
	if (overwrite)
		return rename(temp_file->name, temp_file->target) == 0;
	if (renameat2(AT_FDCWD, temp_file->name, AT_FDCWD, temp_file->target, RENAME_NOREPLACE) == 0)
		return true;
	/* NFS has no RENAME_NOREPLACE. */
	return (errno == EINVAL || errno == ENOSYS) && link(temp_file->name, temp_file->target) == 0 &&
	       unlink(temp_file->name) == 0;
}

int atomic_file_check(const char *file, bool overwrite)
{
	struct temp_file temp_file;
	if (temp_file_open(&temp_file, file, overwrite) < 0)
		return FAILED;
	/* Write a byte, because an empty file can be created even on a full disk. */
	int status = temp_file_fill(&temp_file, "\n", 1) ? 0 : refuse(file, errno);
	close(temp_file.fd);
	unlink(temp_file.name);
	return status;
}

int atomic_file_write(const char *file, bool overwrite, const void *bytes, size_t length)
{
	struct temp_file temp_file;
	if (temp_file_open(&temp_file, file, overwrite) < 0)
		return FAILED;
	int status = temp_file_fill(&temp_file, bytes, length) && temp_file_publish(&temp_file, overwrite)
	                     ? 0
	                     : refuse(file, errno);
	close(temp_file.fd);
	if (status < 0)
		unlink(temp_file.name);
	return status;
}

bool atomic_file_is_same(const char *one, const char *other)
{
	char first[PATH_MAX], second[PATH_MAX];
	return one && other && resolve(one, first) && resolve(other, second) && strcmp(first, second) == 0;
}
