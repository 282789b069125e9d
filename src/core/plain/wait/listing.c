/* What only the kernel's listing of an epoll set, its page in /proc, says about a member: whether it has fired, and
 * whether another member has the same data. interest.c and epoll_wait.c ask, both rarely. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/deferral.h"
#include "base/pages.h"
#include "base/small_file.h"
#include "core/plain/wait/event_set.h"

/* The page has a line of some 90 bytes for each member, and the kernel writes it whole for each reader. */
enum { PAGE_MAX = 256 * KIB };

static ssize_t read_page(int set_fd, char *text)
{
	char path[48];
	size_t size = 0;
	ssize_t count;
	snprintf(path, sizeof path, "/proc/thread-self/fdinfo/%d", set_fd);
	int fd = sys(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return fd;
	while ((count = sys_size(SYS_read, fd, text + size, PAGE_MAX - 1 - size)) > 0)
		size += (size_t)count;
	sys_close(fd);
	text[size] = '\0';
	return count < 0 || size == PAGE_MAX - 1 ? -E2BIG : (ssize_t)size;
}

/* A member that has fired waits for nothing, not even an error. Several files may have joined under one number. */
static bool shows_fired(const char *text, int fd)
{
	bool has_fired = false;
	for (const char *at = text; (at = strstr(at, "tfd:"));) {
		char *rest;
		long its_fd = strtol(at + strlen("tfd:"), &rest, 10);
		if (!(at = strstr(rest, "events:")) ||
		    (its_fd == fd && (strtoul(at + strlen("events:"), NULL, 16) & EPOLLERR)))
			return false;
		has_fired |= its_fd == fd;
	}
	return has_fired;
}

/* The members include descriptors that are no sockets, of which shunt keeps no record. */
static bool shows_data_once(const char *text, uint64_t data)
{
	unsigned count = 0;
	for (const char *at = text; (at = strstr(at, "data:")); at += strlen("data:"))
		count += strtoull(at + strlen("data:"), NULL, 16) == data;
	return count == 1;
}

/* The set's listing, for scratch_give; or NULL. */
static char *take_listing(struct event_set *set)
{
	char *text = set->is_too_large_to_list ? NULL : scratch_take(PAGE_MAX);
	if (!text)
		return NULL;
	const ssize_t size = read_page(set->fd, text);
	if (size >= 0)
		return text;
	set->is_too_large_to_list = size != -EMFILE && size != -ENFILE; /* those two may not last */
	scratch_give(text);
	return NULL;
}

/* A member that a program arms once and then forgets, as Java does to wait for a connection, would otherwise delay
 * consent for ever. */
bool interest_has_fired(const struct interest *interest)
{
	char *text = take_listing(interest->set);
	if (!text)
		return false;
	const bool has_fired = shows_fired(text, interest->fd);
	scratch_give(text);
	return has_fired;
}

/* Handlers are deferred, since one that jumped out would leak the listing and its descriptor. */
bool interest_has_unique_data(const struct interest *interest)
{
	struct deferral deferral;
	deferral_begin(&deferral);
	char *text = take_listing(interest->set);
	const bool is_unique = text && shows_data_once(text, interest->wanted.data.u64);
	if (text)
		scratch_give(text);
	deferral_end(&deferral);
	return is_unique;
}
