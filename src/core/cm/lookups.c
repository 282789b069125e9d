/* Finding the slot of the process that listens on an address, by reading its nameplate on the service thread. */
#include "base/own_fd.h"
#include "core/cm/manager.h"

/* qperf and perftest tell the client to connect just before they listen, and count on a fabric's being slower. */
#define LISTENER_GRACE (250 * MILLISECOND)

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
	dialogue_refused(id, REJECT_NO_LISTENER, NULL);
}

static void fail(struct id *id, int error)
{
	if (error == -EAGAIN)
		lookup_again(id);
	else if (error == -ECONNREFUSED || error == -ECONNRESET)
		lookup_missed(id);
	else
		dialogue_unreachable(id, error_text(error));
}

static int use_nameplate(struct id *id)
{
	const struct in6_addr host = host_of_address(destination_of(id));
	const struct nameplate expected = nameplate_for(id->public.ps, destination_of(id)->v4.sin_port, id->found.slot);
	if (memcmp(&id->found, &expected, sizeof expected) != 0 || id->found.slot >= ADAPTER_SLOTS) {
		log_line(LOG_WARN, "shunt0: what answered a lookup is no listener of version %d for that port",
		         expected.version);
		return -ECONNREFUSED;
	}
	int error = dialogue_aim(id, &host, id->found.slot);
	if (!error)
		dialogue_request(id);
	return error;
}

static void read_nameplate(struct service_watch *watch, uint32_t events)
{
	(void)events;
	struct watched *socket = container_of(watch, struct watched, watch);
	struct id *id = socket->id;
	ssize_t size = sys_recv(socket->fd, (char *)&id->found + id->found_size, sizeof id->found - id->found_size, 0);
	if (size == -EAGAIN || (size > 0 && (id->found_size += (size_t)size) < sizeof id->found))
		return;
	watched_close(socket);
	adapter_enter_unbiased(NULL);
	int error = size > 0 ? use_nameplate(id) : size == 0 ? -ECONNREFUSED : (int)size;
	if (error)
		fail(id, error);
	adapter_leave();
}

static int call_other_host(struct id *id)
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
	bool is_near = address_is_here(destination_of(id));
	struct watched *socket = is_near ? &id->near : &id->far;
	if (!is_near && !(settings()->paths & path_bit(PATH_TCP))) {
		dialogue_unreachable(id, "it is on another host, and SHUNT_PATH lacks tcp");
		return 0;
	}
	id->found_size = 0;
	watched_close(socket); /* of any earlier try */
	socket->fd = is_near ? port_call(id->public.ps, destination_of(id)) : call_other_host(id);
	int error = socket->fd < 0 ? socket->fd : watched_start(socket, read_nameplate);
	if (error)
		watched_close(socket);
	if (error == -EMFILE || error == -ENFILE || error == -ENOMEM)
		return error;
	dialogue_enter(id, ID_LOOKING_UP);
	if (error)
		fail(id, error);
	return 0;
}
