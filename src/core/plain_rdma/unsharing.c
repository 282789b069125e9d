/* A thread that takes a descriptor table of its own, by close_range with CLOSE_RANGE_UNSHARE or by unshare.
 *
 * The service thread follows it to the new table, so a program with one thread notices nothing. Other threads of the
 * program keep the old table, and a number can then mean two files, while the table of program_fds.c has one entry for
 * it and the stream core wakes threads through numbered descriptors. So RDMA ends for such a process, and that table
 * takes no new entry. A close in either descriptor table removes an entry, so those that remain are true in both. */
#include "core/plain_rdma/plain_rdma.h"

#include "base/threads.h"

#define USE "threads with separate descriptor tables"

static atomic_bool are_split;

bool fd_tables_are_split(void)
{
	return are_split;
}

static void end_rdma_on(int fd)
{
	struct sock *sock = plain_rdma_hold(fd);
	if (!sock)
		return;
	if (sock_state(sock) == SOCK_LISTENING) {
		shunt_plain_rdma_leave_to_kernel(fd, USE);
	} else if (sock_state(sock) == SOCK_CONNECTING && !sock_check_inherited_dial(sock)) {
		attempt_abort(sock);
	} else if (sock_state(sock) == SOCK_CONNECTED) {
		refuse_use(USE);
		link_fail(sock->link, -ECONNABORTED, "a connection over RDMA cannot serve " USE);
		sock->link->ops->shutdown(sock->link);
		sock_changed(sock);
	}
	sock_release(sock);
}

void prepare_to_unshare(void)
{
	if (are_split || is_only_program_thread())
		return;
	shunt_plain_rdma_leave_all_to_kernel(USE);
	control_lock();
	are_split = true;
	program_fds_for_each(end_rdma_on);
	control_unlock();
}
