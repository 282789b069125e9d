/* The transports that a test can run over: each of shunt's paths, and the kernel's sockets to compare them with. */
#pragma once

#include "base/settings.h"
#include "cli/bench/process.h"

#include <sys/socket.h>

/* In the order of the table's rows. */
enum transport_id { SHUNT_SHM, SHUNT_RDMA, SHUNT_TCP, KERNEL_TCP, KERNEL_UNIX, TRANSPORT_COUNT };
enum {
	ON_SHUNT_PATHS = 1 << SHUNT_SHM | 1 << SHUNT_RDMA | 1 << SHUNT_TCP,
	ON_KERNEL_SOCKETS = 1 << KERNEL_TCP | 1 << KERNEL_UNIX,
};

/* The socket calls of a transport: libc's, or their rsockets equivalents. */
struct socket_calls {
	int (*socket)(int domain, int type, int protocol);
	int (*bind)(int fd, const struct sockaddr *address, socklen_t length);
	int (*listen)(int fd, int backlog);
	int (*accept)(int fd, struct sockaddr *address, socklen_t *length);
	int (*connect)(int fd, const struct sockaddr *address, socklen_t length);
	int (*getsockname)(int fd, struct sockaddr *address, socklen_t *length);
	int (*setsockopt)(int fd, int level, int name, const void *value, socklen_t length);
	int (*getsockopt)(int fd, int level, int name, void *value, socklen_t *length);
	int (*fcntl)(int fd, int command, ...);
	ssize_t (*send)(int fd, const void *bytes, size_t length, int flags);
	ssize_t (*recv)(int fd, void *bytes, size_t length, int flags);
	poll_call *poll;
	int (*close)(int fd);
};
extern const struct socket_calls kernel_calls;

struct transport {
	const char *name;
	const struct socket_calls *calls;
	bool is_shunt, is_unix;
	enum path path;  /* if is_shunt */
	int buffer_size; /* without --buffer-size; 0 keeps TCP's autotuning, which beats any fixed size */
};
extern const struct transport transports[TRANSPORT_COUNT];

/* NULL if there is none of that name. */
const struct transport *transport_find(const char *name);

/* Returns UNAVAILABLE, and sets the problem to the clause of the library's `reason` that is about this transport's
 * path. The other clauses are about paths that the test itself disallowed. */
int transport_unavailable(const struct transport *transport, const char *reason);

static inline unsigned transport_bit(const struct transport *transport)
{
	return 1U << (transport - transports);
}
