/* Which connections may go over RDMA, and the uses of a socket that rule RDMA out. */
#include "core/plain_rdma/plain_rdma.h"

#include "base/fd_passing.h"

static _Atomic(const char *) disabling_use;

bool is_rdma_peer(const union ip_address *address)
{
	return subnets_hold(&settings()->rdma_peers, address) && !ip_address_is_loopback(address) &&
	       !ip_address_is_any(address);
}

const char *use_that_disables_all(void)
{
	return disabling_use;
}

void shunt_plain_rdma_leave_all_to_kernel(const char *use)
{
	if (may_change_fd_table() && !atomic_exchange(&disabling_use, use))
		log_line(LOG_INFO, "new connections stay off RDMA, which cannot serve %s", use);
}

int refuse_use(const char *use)
{
	log_line(LOG_WARN, "a connection over RDMA cannot serve %s: leave its peer out of SHUNT_RDMA_PEERS", use);
	return -EOPNOTSUPP;
}

int shunt_plain_rdma_leave_to_kernel(int fd, const char *use)
{
	const struct program_fd *entry = program_fd_find(fd);
	if (!entry || entry->role == ROLE_SET)
		return 0;
	int error = 0;
	control_lock();
	struct sock *sock = plain_rdma_hold(fd);
	if (sock && sock_state(sock) != SOCK_LISTENING) {
		error = refuse_use(use);
	} else if (may_change_fd_table()) {
		log_line(LOG_INFO, "descriptor %d stays off RDMA, which cannot serve %s", fd, use);
		if (sock)
			plain_rdma_hand_back(sock);
		else
			program_fd_remove(fd);
	}
	if (sock)
		sock_release(sock);
	control_unlock();
	return error;
}

static int leave_passed(int fd)
{
	return shunt_plain_rdma_leave_to_kernel(fd, "descriptor passing");
}

int shunt_plain_rdma_passing(const struct msghdr *message)
{
	return for_each_passed_fd(message, leave_passed);
}
