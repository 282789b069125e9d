/* Listing a folder without malloc, so that a signal handler or a vfork child may do it. */
#pragma once

#include <dirent.h>
#include <fcntl.h>

#include "base/sys.h"

struct listing {
	int fd;    /* the folder's, or a negative errno */
	int error; /* why the listing ended early, or 0 */
	int size, at;
	_Alignas(struct dirent64) char entries[1024];
};

static inline void listing_open(struct listing *listing, int folder, const char *path)
{
	int fd = sys(SYS_openat, folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	*listing = (struct listing){ .fd = fd, .error = fd < 0 ? fd : 0 };
}

/* The next entry's name, which is valid until the next call; NULL at the end. */
static inline const char *listing_next(struct listing *listing)
{
	if (listing->at == listing->size && !listing->error) {
		int size = sys(SYS_getdents64, listing->fd, listing->entries, sizeof listing->entries);
		listing->at = 0;
		listing->size = size < 0 ? 0 : size;
		listing->error = size < 0 ? size : 0;
	}
	if (listing->at == listing->size)
		return NULL;
	const struct dirent64 *entry = (const void *)(listing->entries + listing->at);
	listing->at += entry->d_reclen;
	return entry->d_name;
}

static inline void listing_close(const struct listing *listing)
{
	sys_close(listing->fd);
}
