/* Listening over RDMA beside the kernel's socket. A client whose request is refused here connects again by TCP. */
#include "base/pages.h"
#include "core/plain_rdma/plain_rdma.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/sleep.h"

/* No event says that a forked child has begun to accept, so is_shared is checked this often while links are queued. */
#define FORK_CHECK_PERIOD SECOND

/* An incoming link that the program has not accepted yet: in `connecting` until it is established, then in
 * accept_queue. */
struct pending_link {
	struct list in_rdma_listener;
	struct rdma_listener *rdma_listener;
	struct link *link;
	struct service_timer deadline;
};

static struct link *dequeue_pending(struct pending_link *pending)
{
	struct link *link = pending->link;
	service_timer_stop(&pending->deadline);
	list_remove(&pending->in_rdma_listener);
	pending->rdma_listener->count--;
	free(pending);
	return link;
}

static void reject_pending(struct pending_link *pending)
{
	struct link *link = dequeue_pending(pending);
	if (link)
		link->ops->close(link, true);
}

static void wake_sleepers(struct rdma_listener *rdma_listener)
{
	rdma_listener->wake_sequence++;
	wake_word(&rdma_listener->wake_sequence);
}

void rdma_listener_shut(struct rdma_listener *rdma_listener)
{
	if (rdma_listener->listener)
		rc_unlisten(rdma_listener->listener);
	rdma_listener->listener = NULL;
	rdma_listener->queued_count = 0;
	list_append_all(&rdma_listener->connecting, &rdma_listener->accept_queue);
	list_for_each(node, &rdma_listener->connecting)
		reject_pending(container_of(node, struct pending_link, in_rdma_listener));
	service_timer_stop(&rdma_listener->fork_check);
	service_unwatch(&rdma_listener->kernel_watch);
	wake_sleepers(rdma_listener);
}

void rdma_listener_free(struct rdma_listener *rdma_listener)
{
	rdma_listener_shut(rdma_listener);
	if (rdma_listener->is_shared)
		munmap(rdma_listener->is_shared, sizeof *rdma_listener->is_shared);
	free(rdma_listener);
}

struct link *rdma_listener_take(struct rdma_listener *rdma_listener)
{
	if (list_empty(&rdma_listener->accept_queue))
		return NULL;
	rdma_listener->queued_count--;
	return dequeue_pending(container_of(rdma_listener->accept_queue.next, struct pending_link, in_rdma_listener));
}

bool rdma_listener_has_arrival(struct rdma_listener *rdma_listener)
{
	if (rdma_listener->epoch == process_epoch)
		return rdma_listener->queued_count > 0;
	*rdma_listener->is_shared = true;
	return false;
}

static void check_for_forked_user(struct service_timer *timer)
{
	struct rdma_listener *rdma_listener = container_of(timer, struct rdma_listener, fork_check);
	if (*rdma_listener->is_shared)
		rdma_listener_shut(rdma_listener);
	else if (rdma_listener->queued_count > 0)
		service_timer_start(timer, deadline_after(FORK_CHECK_PERIOD));
}

static void connect_done(void *owner, struct link *link, int error)
{
	(void)link;
	struct pending_link *pending = owner;
	struct rdma_listener *rdma_listener = pending->rdma_listener;
	if (error) {
		reject_pending(pending);
		return;
	}
	service_timer_stop(&pending->deadline);
	list_remove(&pending->in_rdma_listener);
	list_append(&rdma_listener->accept_queue, &pending->in_rdma_listener);
	rdma_listener->arrivals++;
	/* Sequentially consistent, paired with the fence in sock_watch and with the load of wake_sequence in
	 * accept_one. */
	rdma_listener->queued_count++;
	wake_sleepers(rdma_listener);
	sock_changed(rdma_listener->sock);
	if (!service_timer_is_running(&rdma_listener->fork_check))
		service_timer_start(&rdma_listener->fork_check, deadline_after(FORK_CHECK_PERIOD));
}

static void timed_out(struct service_timer *timer)
{
	reject_pending(container_of(timer, struct pending_link, deadline));
}

static const char *reason_to_refuse(const struct rdma_listener *rdma_listener, const union ip_address *peer)
{
	if (!is_rdma_peer(peer))
		return "it is outside SHUNT_RDMA_PEERS";
	/* A parent that has forked, and has never accepted or waited on its listener, is taken to leave that to its
	 * workers. */
	if (*rdma_listener->is_shared ||
	    (!rdma_listener->is_used && rdma_listener->forks_at_listen != process_fork_count()))
		return "a forked process accepts, which RDMA does not reach";
	if (use_that_disables_all())
		return "this process takes no more connections over RDMA";
	return rdma_listener->count > rdma_listener->backlog ? "the backlog is full" : NULL;
}

static int accept_request(struct rdma_listener *rdma_listener, struct rc_request *request)
{
	const struct rc_terms terms = plain_rdma_terms(rdma_listener->sock->handle.fd);
	struct pending_link *pending = malloc(sizeof *pending);
	if (!pending)
		return -ENOMEM;
	*pending = (struct pending_link){ .rdma_listener = rdma_listener, .deadline.expired = timed_out };
	list_append(&rdma_listener->connecting, &pending->in_rdma_listener);
	rdma_listener->count++;
	int error = service_timer_start(&pending->deadline, deadline_after(RDMA_LONG_TIMEOUT));
	if (error || (error = rc_accept(request, &terms, connect_done, pending, &pending->link)) != 0)
		reject_pending(pending);
	return error;
}

static void requested(void *owner, struct rc_request *request, const uint8_t token[RC_TOKEN])
{
	char peer_name[ADDRESS_TEXT_MAX], reason[REASON_MAX];
	const union ip_address peer = rc_request_peer(request);
	const char *refusal = memcmp(token, RC_NO_TOKEN, RC_TOKEN) == 0 ? reason_to_refuse(owner, &peer)
	                                                                : "it belongs to a hello, and there was none";
	int error = refusal ? 0 : accept_request(owner, request);
	if (error)
		outcome_explain(obstacle_of_rdma_error(error), SIDE_LISTENER, reason);
	if (refusal || error)
		log_line(LOG_INFO, "refused %s over RDMA: %s", address_text(&peer.any, peer_name),
		         refusal ? refusal : reason);
}

static void kernel_has_connection(struct service_watch *watch, uint32_t events)
{
	(void)events;
	wake_sleepers(container_of(watch, struct rdma_listener, kernel_watch));
}

int rdma_listener_watch_kernel(struct rdma_listener *rdma_listener)
{
	return service_watch(&rdma_listener->kernel_watch, rdma_listener->sock->handle.fd, EPOLLIN | EPOLLONESHOT);
}

static int open_rdma_listener(struct sock *sock, const union ip_address *address)
{
	struct rdma_listener *rdma_listener = malloc(sizeof *rdma_listener);
	if (!rdma_listener)
		return -ENOMEM;
	*rdma_listener =
		(struct rdma_listener){ .sock = sock,
		                        .kernel_watch.ready = kernel_has_connection,
		                        .fork_check.expired = check_for_forked_user,
		                        .epoch = process_epoch,
		                        .forks_at_listen = process_fork_count(),
		                        .is_used = program_fd_find(plain_rdma_of(sock)->fd)->registrations != NULL,
		                        .is_shared = pages_map(sizeof *rdma_listener->is_shared, MAP_SHARED) };
	list_init(&rdma_listener->connecting);
	list_init(&rdma_listener->accept_queue);
	plain_rdma_of(sock)->rdma_listener = rdma_listener;
	bool one_family = sock->family == AF_INET || socket_int_option(sock->handle.fd, IPPROTO_IPV6, IPV6_V6ONLY);
	return rdma_listener->is_shared
	               ? rc_listen(*address, one_family, requested, rdma_listener, &rdma_listener->listener)
	               : -ENOMEM;
}

/* The kernel's socket listens first, so that the kernel decides port conflicts. */
static int listen_on_tcp_and_rdma(int fd, int backlog)
{
	char text[ADDRESS_TEXT_MAX], reason[REASON_MAX];
	struct sock *sock;
	union ip_address address = ip_address_of_socket(fd);
	if (ip_address_is_loopback(&address) || use_that_disables_all()) {
		program_fd_remove(fd);
		return NOT_OVER_RDMA;
	}
	/* Load rdma-core before the kernel's listen, or clients would find only TCP for as long as the loading
	 * takes. */
	int error = fabric_probe();
	if (!error)
		error = fabric_open();
	int kernel_error = sys(SYS_listen, fd, backlog);
	if (kernel_error)
		return kernel_error;
	address = ip_address_of_socket(fd);
	if (!error && (error = plain_rdma_open(fd, SOCK_LISTENING, &sock)) == 0 &&
	    (error = open_rdma_listener(sock, &address)) != 0)
		plain_rdma_hand_back(sock);
	if (error) {
		program_fd_remove(fd);
		outcome_explain(obstacle_of_rdma_error(error), SIDE_LISTENER, reason);
		log_line(LOG_INFO, "listening on %s by TCP alone (%s)", address_text(&address.any, text),
		         error == -EADDRINUSE ? "the RDMA port is taken" : reason);
	}
	return NOT_OVER_RDMA;
}

/* Unless this returns an error, the caller goes on to the ordinary listen. A second listen on the kernel's socket does
 * no harm. */
int shunt_plain_rdma_listen(int fd, int backlog)
{
	const struct program_fd *entry = program_fd_find(fd);
	if (!entry || !may_change_fd_table())
		return NOT_OVER_RDMA;
	control_lock();
	int result = entry->role == ROLE_CANDIDATE ? listen_on_tcp_and_rdma(fd, backlog) : NOT_OVER_RDMA;
	struct sock *sock = plain_rdma_hold(fd);
	if (sock) {
		if (plain_rdma_of(sock)->rdma_listener)
			plain_rdma_of(sock)->rdma_listener->backlog =
				backlog < 0 || backlog > SOMAXCONN ? SOMAXCONN : (unsigned)backlog;
		else
			result = -EINVAL;
		sock_release(sock);
	}
	control_unlock();
	return result;
}

/* In a forked child, hands the listener back to the kernel, and returns whether it could. It cannot if the listener is
 * in an inherited epoll set, which the parent shares and which must stay as it is. */
static bool leave_to_child(struct sock *sock)
{
	*plain_rdma_of(sock)->rdma_listener->is_shared = true;
	control_lock();
	bool is_free = list_empty(&sock->watching_sets) && may_change_fd_table();
	if (is_free && !plain_rdma_of(sock)->is_handed_back)
		plain_rdma_hand_back(sock);
	control_unlock();
	return is_free;
}

struct sock *plain_rdma_hold_to_wait(int fd)
{
	struct sock *sock = plain_rdma_hold(fd);
	struct rdma_listener *rdma_listener = sock ? plain_rdma_of(sock)->rdma_listener : NULL;
	if (rdma_listener && rdma_listener->epoch == process_epoch) {
		rdma_listener->is_used = true;
	} else if (rdma_listener && leave_to_child(sock)) {
		sock_release(sock);
		return NULL;
	}
	return sock;
}
