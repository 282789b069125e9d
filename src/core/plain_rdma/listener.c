/* Listening over RDMA beside the kernel's socket. A request that is refused here comes again by TCP. */
#include "base/pages.h"
#include "core/plain_rdma/plain_rdma.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/sleep.h"

/* No event tells that a forked child has begun to accept, so it is looked for this often while links wait. */
#define ABANDONMENT_CHECK SECOND

struct guest {
	struct list in_rdma_listener;
	struct rdma_listener *rdma_listener;
	struct link *link;
	struct service_timer deadline;
};

static struct link *see_off(struct guest *guest)
{
	struct link *link = guest->link;
	service_timer_stop(&guest->deadline);
	list_remove(&guest->in_rdma_listener);
	guest->rdma_listener->count--;
	free(guest);
	return link;
}

static void turn_away(struct guest *guest)
{
	struct link *link = see_off(guest);
	if (link)
		link->ops->close(link, true);
}

static void tell_sleepers(struct rdma_listener *rdma_listener)
{
	rdma_listener->news++;
	wake_word(&rdma_listener->news);
}

void rdma_listener_shut(struct rdma_listener *rdma_listener)
{
	if (rdma_listener->listener)
		rc_unlisten(rdma_listener->listener);
	rdma_listener->listener = NULL;
	rdma_listener->waiting_count = 0;
	list_append_all(&rdma_listener->entering, &rdma_listener->waiting);
	list_for_each(node, &rdma_listener->entering)
		turn_away(container_of(node, struct guest, in_rdma_listener));
	service_timer_stop(&rdma_listener->abandonment);
	service_unwatch(&rdma_listener->kernel_watch);
	tell_sleepers(rdma_listener);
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
	if (list_empty(&rdma_listener->waiting))
		return NULL;
	rdma_listener->waiting_count--;
	return see_off(container_of(rdma_listener->waiting.next, struct guest, in_rdma_listener));
}

bool rdma_listener_has_arrival(struct rdma_listener *rdma_listener)
{
	if (rdma_listener->epoch == process_epoch)
		return rdma_listener->waiting_count > 0;
	*rdma_listener->is_shared = true;
	return false;
}

static void check_abandonment(struct service_timer *timer)
{
	struct rdma_listener *rdma_listener = container_of(timer, struct rdma_listener, abandonment);
	if (*rdma_listener->is_shared)
		rdma_listener_shut(rdma_listener);
	else if (rdma_listener->waiting_count > 0)
		service_timer_start(timer, deadline_after(ABANDONMENT_CHECK));
}

static void settled(void *owner, struct link *link, int error)
{
	(void)link;
	struct guest *guest = owner;
	struct rdma_listener *rdma_listener = guest->rdma_listener;
	if (error) {
		turn_away(guest);
		return;
	}
	service_timer_stop(&guest->deadline);
	list_remove(&guest->in_rdma_listener);
	list_append(&rdma_listener->waiting, &guest->in_rdma_listener);
	rdma_listener->arrivals++;
	/* Sequentially consistent, paired with the fence in sock_watch and with the load of `news` in accept. */
	rdma_listener->waiting_count++;
	tell_sleepers(rdma_listener);
	sock_changed(rdma_listener->sock);
	if (!service_timer_is_running(&rdma_listener->abandonment))
		service_timer_start(&rdma_listener->abandonment, deadline_after(ABANDONMENT_CHECK));
}

static void out_of_time(struct service_timer *timer)
{
	turn_away(container_of(timer, struct guest, deadline));
}

static const char *objection_to(const struct rdma_listener *rdma_listener, const union ip_address *peer)
{
	if (!is_rdma_peer(peer))
		return "it is outside SHUNT_RDMA_PEERS";
	/* A parent that has forked and never looked at its listener has left that to its workers. */
	if (*rdma_listener->is_shared ||
	    (!rdma_listener->is_used && rdma_listener->forks_at_first != process_fork_count()))
		return "a forked process accepts, which RDMA does not reach";
	if (use_that_disables_all())
		return "this process takes no more connections over RDMA";
	return rdma_listener->count > rdma_listener->backlog ? "the backlog is full" : NULL;
}

static int admit(struct rdma_listener *rdma_listener, struct rc_request *request)
{
	const struct rc_terms terms = plain_rdma_terms(rdma_listener->sock->handle.fd);
	struct guest *guest = malloc(sizeof *guest);
	if (!guest)
		return -ENOMEM;
	*guest = (struct guest){ .rdma_listener = rdma_listener, .deadline.expired = out_of_time };
	list_append(&rdma_listener->entering, &guest->in_rdma_listener);
	rdma_listener->count++;
	int error = service_timer_start(&guest->deadline, deadline_after(RDMA_PATIENT_TRY));
	if (error || (error = rc_accept(request, &terms, settled, guest, &guest->link)) != 0)
		turn_away(guest);
	return error;
}

static void requested(void *owner, struct rc_request *request, const uint8_t token[RC_TOKEN])
{
	char peer_name[ADDRESS_TEXT_MAX], reason[REASON_MAX];
	const union ip_address peer = rc_request_peer(request);
	const char *objection = memcmp(token, RC_NO_TOKEN, RC_TOKEN) == 0 ? objection_to(owner, &peer)
	                                                                  : "it belongs to a hello, and there was none";
	int error = objection ? 0 : admit(owner, request);
	if (error)
		outcome_explain(obstacle_of_rdma_error(error), SIDE_LISTENER, reason);
	if (objection || error)
		log_line(LOG_INFO, "refused %s over RDMA: %s", address_text(&peer.any, peer_name),
		         objection ? objection : reason);
}

static void kernel_has_connection(struct service_watch *watch, uint32_t events)
{
	(void)events;
	tell_sleepers(container_of(watch, struct rdma_listener, kernel_watch));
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
	*rdma_listener = (struct rdma_listener){ .sock = sock,
		                                 .kernel_watch.ready = kernel_has_connection,
		                                 .abandonment.expired = check_abandonment,
		                                 .epoch = process_epoch,
		                                 .forks_at_first = process_fork_count(),
		                                 .is_used = name_of(plain_rdma_of(sock)->name)->registrations != NULL,
		                                 .is_shared = pages_map(sizeof *rdma_listener->is_shared, MAP_SHARED) };
	list_init(&rdma_listener->entering);
	list_init(&rdma_listener->waiting);
	plain_rdma_of(sock)->rdma_listener = rdma_listener;
	bool one_family = sock->family == AF_INET || socket_int_option(sock->handle.fd, IPPROTO_IPV6, IPV6_V6ONLY);
	return rdma_listener->is_shared
	               ? rc_listen(*address, one_family, requested, rdma_listener, &rdma_listener->listener)
	               : -ENOMEM;
}

/* The kernel goes first, since on iWARP the two share their ports, and it judges conflicts. */
static int listen_both_ways(int fd, int backlog)
{
	char text[ADDRESS_TEXT_MAX], reason[REASON_MAX];
	struct sock *sock;
	union ip_address address = ip_address_of_socket(fd);
	if (ip_address_is_loopback(&address) || use_that_disables_all()) {
		name_forget(fd);
		return NOT_OVER_RDMA;
	}
	/* Ahead of the kernel's listen, or clients would find TCP alone for as long as rdma-core takes to load. */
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
		name_forget(fd);
		outcome_explain(obstacle_of_rdma_error(error), SIDE_LISTENER, reason);
		log_line(LOG_INFO, "listening on %s by TCP alone (%s)", address_text(&address.any, text),
		         error == -EADDRINUSE ? "the RDMA port is taken" : reason);
	}
	return NOT_OVER_RDMA;
}

/* The ordinary call follows in any case but an error. Listening again changes nothing. */
int shunt_plain_rdma_listen(int fd, int backlog)
{
	const struct program_fd *name = name_of(fd);
	if (!name || !names_are_ours())
		return NOT_OVER_RDMA;
	control_lock();
	int result = name->role == ROLE_CANDIDATE ? listen_both_ways(fd, backlog) : NOT_OVER_RDMA;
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

/* A registration that the child inherited is in a set that it shares with its parent, and must stay as it is. */
static bool leave_to_child(struct sock *sock)
{
	*plain_rdma_of(sock)->rdma_listener->is_shared = true;
	control_lock();
	bool is_free = list_empty(&sock->watching_sets) && names_are_ours();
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
