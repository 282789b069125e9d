/* Listening over RDMA beside the kernel's socket. A request that is refused here comes again by TCP. */
#include "base/pages.h"
#include "core/carried/carried.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/sleep.h"

/* No event tells that a forked child has begun to accept, so it is looked for this often while links wait. */
#define ABANDONMENT_CHECK SECOND

struct guest {
	struct list in_door;
	struct door *door;
	struct link *link;
	struct service_timer deadline;
};

static struct link *see_off(struct guest *guest)
{
	struct link *link = guest->link;
	service_timer_stop(&guest->deadline);
	list_remove(&guest->in_door);
	guest->door->count--;
	free(guest);
	return link;
}

static void turn_away(struct guest *guest)
{
	struct link *link = see_off(guest);
	if (link)
		link->ops->close(link, true);
}

static void tell_sleepers(struct door *door)
{
	door->news++;
	wake_word(&door->news);
}

void door_shut(struct door *door)
{
	if (door->listener)
		rc_unlisten(door->listener);
	door->listener = NULL;
	door->waiting_count = 0;
	list_append_all(&door->entering, &door->waiting);
	list_for_each(node, &door->entering)
		turn_away(container_of(node, struct guest, in_door));
	service_timer_stop(&door->abandonment);
	service_unwatch(&door->kernel_watch);
	tell_sleepers(door);
}

void door_free(struct door *door)
{
	door_shut(door);
	if (door->is_shared)
		munmap(door->is_shared, sizeof *door->is_shared);
	free(door);
}

struct link *door_take(struct door *door)
{
	if (list_empty(&door->waiting))
		return NULL;
	door->waiting_count--;
	return see_off(container_of(door->waiting.next, struct guest, in_door));
}

bool door_has_arrival(struct door *door)
{
	if (door->epoch == process_epoch)
		return door->waiting_count > 0;
	*door->is_shared = true;
	return false;
}

static void check_abandonment(struct service_timer *timer)
{
	struct door *door = container_of(timer, struct door, abandonment);
	if (*door->is_shared)
		door_shut(door);
	else if (door->waiting_count > 0)
		service_timer_start(timer, deadline_after(ABANDONMENT_CHECK));
}

static void settled(void *owner, struct link *link, int error)
{
	(void)link;
	struct guest *guest = owner;
	struct door *door = guest->door;
	if (error) {
		turn_away(guest);
		return;
	}
	service_timer_stop(&guest->deadline);
	list_remove(&guest->in_door);
	list_append(&door->waiting, &guest->in_door);
	door->arrivals++;
	/* Sequentially consistent, paired with the fence in sock_watch and with the load of `news` in accept. */
	door->waiting_count++;
	tell_sleepers(door);
	sock_changed(door->sock);
	if (!service_timer_is_running(&door->abandonment))
		service_timer_start(&door->abandonment, deadline_after(ABANDONMENT_CHECK));
}

static void out_of_time(struct service_timer *timer)
{
	turn_away(container_of(timer, struct guest, deadline));
}

static const char *objection_to(const struct door *door, const union ip_address *peer)
{
	if (!is_rdma_peer(peer))
		return "it is outside SHUNT_RDMA_PEERS";
	/* A parent that has forked and never looked at its listener has left that to its workers. */
	if (*door->is_shared || (!door->is_used && door->forks_at_first != process_fork_count()))
		return "a forked process accepts, which RDMA does not reach";
	if (use_that_bars_all())
		return "this process takes no more connections over RDMA";
	return door->count > door->backlog ? "the backlog is full" : NULL;
}

static int admit(struct door *door, struct rc_request *request)
{
	const struct rc_terms terms = carried_terms(door->sock->handle.fd);
	struct guest *guest = malloc(sizeof *guest);
	if (!guest)
		return -ENOMEM;
	*guest = (struct guest){ .door = door, .deadline.expired = out_of_time };
	list_append(&door->entering, &guest->in_door);
	door->count++;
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
	tell_sleepers(container_of(watch, struct door, kernel_watch));
}

int door_watch_kernel(struct door *door)
{
	return service_watch(&door->kernel_watch, door->sock->handle.fd, EPOLLIN | EPOLLONESHOT);
}

static int open_door(struct sock *sock, const union ip_address *address)
{
	struct door *door = malloc(sizeof *door);
	if (!door)
		return -ENOMEM;
	*door = (struct door){ .sock = sock,
		               .kernel_watch.ready = kernel_has_connection,
		               .abandonment.expired = check_abandonment,
		               .epoch = process_epoch,
		               .forks_at_first = process_fork_count(),
		               .is_used = name_of(carried_of(sock)->name)->interests != NULL,
		               .is_shared = pages_map(sizeof *door->is_shared, MAP_SHARED) };
	list_init(&door->entering);
	list_init(&door->waiting);
	carried_of(sock)->door = door;
	bool one_family = sock->family == AF_INET || socket_int_option(sock->handle.fd, IPPROTO_IPV6, IPV6_V6ONLY);
	return door->is_shared ? rc_listen(*address, one_family, requested, door, &door->listener) : -ENOMEM;
}

/* The kernel goes first, since on iWARP the two share their ports, and it judges conflicts. */
static int listen_both_ways(int fd, int backlog)
{
	char text[ADDRESS_TEXT_MAX], reason[REASON_MAX];
	struct sock *sock;
	union ip_address address = ip_address_of_socket(fd);
	if (ip_address_is_loopback(&address) || use_that_bars_all()) {
		name_forget(fd);
		return NOT_CARRIED;
	}
	/* Ahead of the kernel's listen, or clients would find TCP alone for as long as rdma-core takes to load. */
	int error = fabric_survey();
	if (!error)
		error = fabric_open();
	int kernel_error = sys(SYS_listen, fd, backlog);
	if (kernel_error)
		return kernel_error;
	address = ip_address_of_socket(fd);
	if (!error && (error = carried_open(fd, SOCK_LISTENING, &sock)) == 0 &&
	    (error = open_door(sock, &address)) != 0)
		carried_hand_back(sock);
	if (error) {
		name_forget(fd);
		outcome_explain(obstacle_of_rdma_error(error), SIDE_LISTENER, reason);
		log_line(LOG_INFO, "listening on %s by TCP alone (%s)", address_text(&address.any, text),
		         error == -EADDRINUSE ? "the RDMA port is taken" : reason);
	}
	return NOT_CARRIED;
}

/* The ordinary call follows in any case but an error. Listening again changes nothing. */
int shunt_carried_listen(int fd, int backlog)
{
	const struct name *name = name_of(fd);
	if (!name || !names_are_ours())
		return NOT_CARRIED;
	control_lock();
	int result = name->role == ROLE_CANDIDATE ? listen_both_ways(fd, backlog) : NOT_CARRIED;
	struct sock *sock = carried_hold(fd);
	if (sock) {
		if (carried_of(sock)->door)
			carried_of(sock)->door->backlog =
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
	*carried_of(sock)->door->is_shared = true;
	control_lock();
	bool is_free = list_empty(&sock->watching_sets) && names_are_ours();
	if (is_free && !carried_of(sock)->is_handed_back)
		carried_hand_back(sock);
	control_unlock();
	return is_free;
}

struct sock *carried_hold_to_wait(int fd)
{
	struct sock *sock = carried_hold(fd);
	struct door *door = sock ? carried_of(sock)->door : NULL;
	if (door && door->epoch == process_epoch) {
		door->is_used = true;
	} else if (door && leave_to_child(sock)) {
		sock_release(sock);
		return NULL;
	}
	return sock;
}
