/* Samples a process's TCP connections again and again, so that those which last a millisecond are seen too. */
#include "base/clock.h"
#include "cli/forecast/forecast.h"

#include <unistd.h>

/* A sample of many sockets takes the kernel's locks for long, so the rest after it is this many times as long. */
enum { REST_FACTOR = 3, REST_MIN_US = 2000 };

static int compare_sightings(const void *first, const void *second)
{
	const struct sighting *a = first, *b = second;
	return ORDER_OF(a->first.inode, b->first.inode);
}

static int note(struct array *all, size_t sorted, const struct sighting *now)
{
	struct sighting *known =
		array_find(&(struct array){ all->items, sorted, 0 }, now, sizeof *now, compare_sightings);
	if (!known)
		return array_append(all, now, sizeof *now);
	known->last = now->last;
	known->was_at_end = now->was_at_end;
	return 0;
}

static int note_held(struct array *all, const struct inspection *held, const struct tcp_sockets *tcp,
                     struct sighting now)
{
	const size_t sorted = all->count;
	int result = 0;
	for (size_t i = 0; result == 0 && i < held->sockets.count; i++) {
		const struct held_socket *one = (const struct held_socket *)held->sockets.items + i;
		struct tcp_socket *socket = tcp_sockets_find(tcp, one->inode);
		if (!socket || socket->is_listener || socket->is_listed)
			continue;
		socket->is_listed = true;
		now.first = now.last = *socket;
		now.fd = one->fd;
		now.has_peer_here = ip_address_is_loopback(&socket->peer) || tcp_sockets_peer_of(tcp, socket);
		result = note(all, sorted, &now);
	}
	array_sort(all, sizeof now, compare_sightings);
	return result;
}

/* The descriptors are read on both sides of the kernel's list, since a short connection may be in only one reading. */
static int sample(pid_t pid, struct array *all, struct sighting model)
{
	struct inspection before = { 0 }, after = { 0 };
	struct tcp_sockets tcp = { 0 };
	const bool has_failed = inspect_sockets(pid, &before) || tcp_sockets_load(&tcp, pid) ||
	                        inspect_sockets(pid, &after) || tcp_sockets_index(&tcp) ||
	                        note_held(all, &before, &tcp, model) || note_held(all, &after, &tcp, model);
	inspection_free(&before);
	inspection_free(&after);
	tcp_sockets_free(&tcp);
	return has_failed ? FAILED : 0;
}

int sightings_collect(pid_t pid, struct array *out)
{
	const uint64_t deadline = deadline_after(WATCH_SECONDS * SECOND);
	for (bool is_first = true;; is_first = false) {
		const uint64_t began = clock_now();
		if (sample(pid, out, (struct sighting){ .was_at_start = is_first, .was_at_end = began >= deadline }) !=
		    0)
			return FAILED;
		if (began >= deadline)
			return 0;
		const uint64_t rest = REST_MIN_US * MICROSECOND + REST_FACTOR * (clock_now() - began),
			       left = time_until(deadline);
		usleep((useconds_t)((rest < left ? rest : left) / MICROSECOND));
	}
}
