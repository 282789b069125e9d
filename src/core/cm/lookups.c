/* Finds the slot of the process that listens on an address, by reading its listener_info on the service thread. */
#include "base/own_fd.h"
#include "core/cm/manager.h"

/* How long a missing listener is retried. qperf and perftest tell the client to connect just before they listen, and
 * rely on a real fabric being slower than that. */
#define LISTENER_GRACE (250 * MILLISECOND)

/* So that a program which connects thousands of ids at once does not run out of descriptors. The limit is lifted while
 * no lookup ends, or a listener that is stopped would hold up the calls to every other. */
enum { LOOKUPS_MAX = 64 };
#define LOOKUPS_STUCK (500 * MILLISECOND)

void lookup_again(struct id *id)
{
	peer_release(id->peer);
	id->peer = NULL;
	id->state = ID_LOOKING_UP;
	service_timer_start(&id->timer, deadline_after(RETRY_PAUSE));
}

void lookup_missed(struct id *id)
{
	char text[ADDRESS_TEXT_MAX];
	if (time_until(id->give_up_at) > ANSWER_TIMEOUT - LISTENER_GRACE) {
		lookup_again(id);
		return;
	}
	log_line(LOG_WARN, "shunt0: nothing listens on %s", address_text(&destination_of(id)->any, text));
	protocol_refused(id, REJECT_NO_LISTENER, NULL);
}

static void fail(struct id *id, int error)
{
	if (error == -EAGAIN)
		lookup_again(id);
	else if (error == -ECONNREFUSED || error == -ECONNRESET)
		lookup_missed(id);
	else
		protocol_unreachable(id, error_text(error));
}

static int use_listener_info(struct id *id)
{
	const struct in6_addr host = host_of_address(destination_of(id));
	const struct listener_info expected =
		listener_info_for(id->public.ps, destination_of(id)->v4.sin_port, id->found.slot);
	if (memcmp(&id->found, &expected, sizeof expected) != 0 || id->found.slot >= ADAPTER_SLOTS) {
		log_line(LOG_WARN, "shunt0: what answered a lookup is no listener of version %d for that port",
		         expected.version);
		return -ECONNREFUSED;
	}
	int error = protocol_set_peer(id, &host, id->found.slot);
	if (!error)
		protocol_request(id);
	return error;
}

static void read_listener_info(struct service_watch *watch, uint32_t events)
{
	(void)events;
	struct watched *socket = container_of(watch, struct watched, watch);
	struct id *id = socket->id;
	ssize_t size = sys_recv(socket->fd, (char *)&id->found + id->found_size, sizeof id->found - id->found_size, 0);
	if (size == -EAGAIN || (size > 0 && (id->found_size += (size_t)size) < sizeof id->found))
		return;
	watched_close(socket);
	adapter_enter_unbiased(NULL);
	int error = size > 0 ? use_listener_info(id) : size == 0 ? -ECONNREFUSED : (int)size;
	if (error)
		fail(id, error);
	adapter_leave();
}

static int dial_other_host(struct id *id)
{
	const union ip_address to = port_between_hosts(id->public.ps, *destination_of(id));
	int fd = own_fd_private(sys(SYS_socket, to.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK));
	if (fd < 0)
		return fd;
	socket_set_type_of_service(fd, id->path.traffic_class);
	int error = sys(SYS_connect, fd, &to, ip_address_size(&to));
	if (!error || error == -EINPROGRESS)
		return fd;
	own_fd_close(&fd);
	return error;
}

int lookup_start(struct id *id)
{
	bool is_local = address_is_here(destination_of(id));
	struct watched *socket = is_local ? &id->unix_socket : &id->tcp_socket;
	if (!is_local && !(settings()->paths & path_bit(PATH_TCP))) {
		protocol_unreachable(id, "it is on another host, and SHUNT_PATH lacks tcp");
		return 0;
	}
	id->found_size = 0;
	watched_close(socket); /* of any earlier try */
	if (cm.lookups == 0)
		cm.lookup_ended_at = clock_now();
	if (cm.lookups >= LOOKUPS_MAX && clock_now() - cm.lookup_ended_at < LOOKUPS_STUCK) {
		protocol_set_state(id, ID_LOOKING_UP);
		lookup_again(id);
		return 0;
	}
	socket->fd = is_local ? port_dial(id->public.ps, destination_of(id)) : dial_other_host(id);
	cm.lookups += id->counts_as_lookup = socket->fd >= 0;
	int error = socket->fd < 0 ? socket->fd : watched_start(socket, read_listener_info);
	if (error)
		watched_close(socket);
	if (error == -EMFILE || error == -ENFILE || error == -ENOMEM)
		return error;
	protocol_set_state(id, ID_LOOKING_UP);
	if (error)
		fail(id, error);
	return 0;
}
