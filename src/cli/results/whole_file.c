#include "cli/results/whole_file.h"

#include "cli/problem.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct draft {
	char target[PATH_MAX], name[PATH_MAX];
	int fd;
};

static int refuse(const char *file, int error)
{
	if (error == EEXIST)
		return fail("'%.300s' exists: choose another name, or add --overwrite", file);
	return fail("cannot write '%.300s': %s", file, strerror(error));
}

/* Follows links, so that what is replaced is the file and not a link to it. */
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

static int draft_open(struct draft *draft, const char *file, bool overwrite)
{
	mode_t mode;
	if (choose_mode(file, overwrite, &mode) < 0)
		return FAILED;
	if (!resolve(file, draft->target))
		return refuse(file, errno);
	int folder_length = (int)(strrchr(draft->target, '/') - draft->target);
	if (snprintf(draft->name, PATH_MAX, "%.*s/.shunt-XXXXXX", folder_length, draft->target) >= PATH_MAX)
		return refuse(file, ENAMETOOLONG);
	draft->fd = mkostemp(draft->name, O_CLOEXEC);
	if (draft->fd < 0)
		return refuse(file, errno);
	/* A file system without modes may refuse, and the file is as good. */
	fchmod(draft->fd, mode);
	return 0;
}

static bool draft_fill(const struct draft *draft, const char *bytes, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t written = write(draft->fd, bytes + done, length - done);
		if (written < 0 && errno != EINTR)
			return false;
		done += written < 0 ? 0 : (size_t)written;
	}
	return fsync(draft->fd) == 0;
}

/* Another run may have taken the name since it was checked. */
static bool draft_publish(const struct draft *draft, bool overwrite)
{
	if (overwrite)
		return rename(draft->name, draft->target) == 0;
	if (renameat2(AT_FDCWD, draft->name, AT_FDCWD, draft->target, RENAME_NOREPLACE) == 0)
		return true;
	/* NFS has no RENAME_NOREPLACE. */
	return (errno == EINVAL || errno == ENOSYS) && link(draft->name, draft->target) == 0 &&
	       unlink(draft->name) == 0;
}

int whole_file_check(const char *file, bool overwrite)
{
	struct draft draft;
	if (draft_open(&draft, file, overwrite) < 0)
		return FAILED;
	/* A full disk still gives out empty files. */
	int status = draft_fill(&draft, "\n", 1) ? 0 : refuse(file, errno);
	close(draft.fd);
	unlink(draft.name);
	return status;
}

int whole_file_write(const char *file, bool overwrite, const void *bytes, size_t length)
{
	struct draft draft;
	if (draft_open(&draft, file, overwrite) < 0)
		return FAILED;
	int status = draft_fill(&draft, bytes, length) && draft_publish(&draft, overwrite) ? 0 : refuse(file, errno);
	close(draft.fd);
	if (status < 0)
		unlink(draft.name);
	return status;
}

bool whole_file_is_same(const char *one, const char *other)
{
	char first[PATH_MAX], second[PATH_MAX];
	return one && other && resolve(one, first) && resolve(other, second) && strcmp(first, second) == 0;
}
