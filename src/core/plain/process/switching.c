#include "core/plain/process/switching.h"

#include <sys/resource.h>

#include "base/address.h"
#include "base/sys.h"

struct off_switch switching_read(void)
{
	struct rlimit limit = { 0 };
	sys(SYS_prlimit64, 0, RLIMIT_LOCKS, NULL, &limit);
	return switch_decode(limit.rlim_cur);
}

bool switching_covers_socket(const struct off_switch *state, int fd)
{
	union ip_address peer = { .v6 = { 0 } };
	socklen_t size = sizeof peer;
	if (!state->is_off || switch_covers_all(state))
		return state->is_off;
	sys(SYS_getpeername, fd, &peer, &size);
	return switch_covers(state, ntohs(ip_address_of_socket(fd).v4.sin_port), ntohs(peer.v4.sin_port));
}
