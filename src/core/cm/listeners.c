/* Listening ids. A listener tells whoever connects to its sockets which slot its process has, and makes a new id for
 * each request that then arrives at that slot. */
#include "base/own_fd.h"
#include "core/cm/manager.h"

enum { LISTENER_INFO_VERSION = 1, BACKLOG_MAX = 1024, LOOKUPS_PER_TURN = 64 };

struct listener_info listener_info_for(enum rdma_port_space space, in_port_t port, uint16_t slot)
{
	return (struct listener_info){ { 'r', 'd', 'c', 'm' }, LISTENER_INFO_VERSION, (uint16_t)space, port, slot };
}

/* Runs without the adapter's lock: the control lock is enough to keep a listener from changing. */
static void answer_lookups(struct service_watch *watch, uint32_t events)
{
	(void)events;
	struct watched *socket = container_of(watch, struct watched, watch);
	struct id *id = socket->id;
	const struct listener_info info =
		listener_info_for(id->public.ps, source_of(id)->v4.sin_port, (uint16_t)adapter.slot);
	int fd = 0;
	for (int i = 0; i < LOOKUPS_PER_TURN && (fd = sys(SYS_accept4, socket->fd, 0, 0, SOCK_CLOEXEC)) >= 0; i++) {
		sys_send(fd, &info, sizeof info, 0);
		sys_close(fd);
	}
	/* If accept failed, say for lack of descriptors, the socket stays readable. Pause, or the thread would spin. */
	if (fd < 0 && fd != -EAGAIN && service_timer_start(&id->timer, deadline_after(RETRY_PAUSE)) == 0)
		service_unwatch(watch);
}

void listener_resume(struct id *listener)
{
	if (watched_start(&listener->unix_socket, answer_lookups) != 0 ||
	    (listener->tcp_socket.fd >= 0 && watched_start(&listener->tcp_socket, answer_lookups) != 0))
		service_timer_start(&listener->timer, deadline_after(RETRY_PAUSE));
}

static int listen_on_tcp(struct id *id, const union ip_address *address)
{
	int fd = id->tcp_socket.fd =
		own_fd_private(sys(SYS_socket, address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK));
	if (fd < 0)
		return fd;
	sys_set_int_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	sys_set_int_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, id->is_family_only);
	socket_set_type_of_service(fd, id->type_of_service);
	int error = sys(SYS_bind, fd, address, ip_address_size(address));
	if (error || (error = sys(SYS_listen, fd, INT_MAX)) != 0)
		return error;
	return watched_start(&id->tcp_socket, answer_lookups);
}

static void listen_to_other_hosts(struct id *id)
{
	char own[ADDRESS_TEXT_MAX], mapped[ADDRESS_TEXT_MAX];
	const union ip_address address = port_between_hosts(id->public.ps, *source_of(id));
	if (!(settings()->paths & path_bit(PATH_TCP)) || ip_address_is_loopback(&address))
		return;
	int error = address.v4.sin_port ? listen_on_tcp(id, &address) : -EADDRNOTAVAIL;
	if (!error)
		return;
	watched_close(&id->tcp_socket);
	log_line(LOG_WARN, "shunt0: only this host can reach %s, for want of TCP's %s (SHUNT_VERBS_PORTS): %s",
	         address_text(&source_of(id)->any, own), address_text(&address.any, mapped), error_text(error));
}

static int start_listening(struct id *id)
{
	char text[ADDRESS_TEXT_MAX];
	int error = id->state == ID_IDLE ? address_bind(id, &(union ip_address){ .v6.sin6_family = AF_INET }) : 0;
	if (error || id->state != ID_BOUND)
		return error ? error : id_refuse(id, "rdma_listen");
	address_text(&source_of(id)->any, text);
	if ((error = port_claim(id, false)) != 0)
		return misuse(error, "cannot listen on %s while another id shares that port", text);
	id->unix_socket.fd = port_listen(id);
	if ((error = id->unix_socket.fd < 0 ? id->unix_socket.fd : watched_start(&id->unix_socket, answer_lookups)) !=
	    0) {
		watched_close(&id->unix_socket);
		return error;
	}
	listen_to_other_hosts(id);
	list_append(&cm.listeners, &id->in_listeners);
	id->state = ID_LISTENING;
	log_line(LOG_INFO, "shunt0: listening on %s in port space %#x", text, id->public.ps);
	return 0;
}

int shunt_cm_listen(struct rdma_cm_id *public, int backlog)
{
	struct id *id = id_of(public);
	int error = adapter_start();
	if (error || (error = manager_enter(id->epoch)) != 0)
		return error;
	id->backlog = backlog > 0 && backlog < BACKLOG_MAX ? (unsigned)backlog : BACKLOG_MAX;
	return manager_leave(start_listening(id));
}

static union ip_address address_in(const struct message *request, const struct in6_addr *host, in_port_t port)
{
	const union ip_address address = { .v6 = { .sin6_family = AF_INET6, .sin6_port = port, .sin6_addr = *host } };
	return request->is_ipv6 ? address : ip_address_unmapped(address);
}

static bool is_listening_for(struct id *id, const struct message *request, const union ip_address *to)
{
	const union ip_address own = ip_address_unmapped(*source_of(id));
	if (id->public.ps != request->space || id->public.qp_type != request->qp_type ||
	    own.v4.sin_port != request->to_port)
		return false;
	return ip_address_is_any(&own)
	               ? !id->is_family_only || own.any.sa_family == ip_address_unmapped(*to).any.sa_family
	               : ip_address_same_host(&own, to);
}

static struct id *find_listener(const struct peer *peer, const struct message *request, const union ip_address *to)
{
	if (!cm.domain || ip_address_is_any(to) ||
	    (host_is_this(&peer->host) ? !address_is_here(to) : ip_address_is_loopback(to)))
		return NULL;
	list_for_each(node, &cm.listeners)
		if (is_listening_for(container_of(node, struct id, in_listeners), request, to))
			return container_of(node, struct id, in_listeners);
	return NULL;
}

/* The source address in a request is trusted only if it belongs to the peer's host. */
static union ip_address address_of_caller(const struct peer *peer, const struct message *request)
{
	const union ip_address claimed = address_in(request, &request->from_address, request->from_port);
	const struct in6_addr host = host_of_address(&claimed);
	return IN6_ARE_ADDR_EQUAL(&host, &peer->host) && !ip_address_is_any(&claimed)
	               ? claimed
	               : address_in(request, &peer->host, request->from_port);
}

static void inherit(struct id *id, const struct id *listener, const struct message *request)
{
	id->type_of_service = listener->has_type_of_service ? listener->type_of_service : request->type_of_service;
	id->has_ack_timeout = listener->has_ack_timeout;
	id->ack_timeout = listener->ack_timeout;
	id->peer_number = request->from;
	address_attach(id);
	route_make(id);
	id->path.mtu = request->mtu;
	id->path.sl = request->service_level;
}

/* Makes an id and an event for a request. Returns false without memory, and the peer is then asked to retry. */
static bool admit(struct id *listener, struct peer *peer, const struct message *request, const union ip_address *to)
{
	struct id *id =
		id_create(listener->public.channel, listener->public.context, listener->public.ps, request->qp_type);
	if (!id)
		return false;
	*source_of(id) = *to;
	*destination_of(id) = address_of_caller(peer, request);
	inherit(id, listener, request);
	struct cm_event *event = event_post(id, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
	if (!event) {
		id_discard(id); /* which needs no control lock, since it has started nothing */
		return false;
	}
	id->peer = peer;
	peer->references++;
	id->state = ID_REQUESTED;
	event->queued_event.subject = event->owner = listener;
	event->public.listen_id = &listener->public;
	event_set_data(event, request->data, is_for_datagrams(id) ? LOOKUP_DATA : REQUEST_DATA);
	parameters_take(id, &request->cm_parameters, event);
	list_append(&listener->requests, &id->in_requests);
	listener->request_count++;
	return true;
}

void listener_take_request(struct peer *peer, const struct message *request)
{
	const union ip_address to = address_in(request, &request->to_address, request->to_port);
	struct id *listener = find_listener(peer, request, &to);
	if (!listener)
		message_send(peer, (struct message){
					   .kind = MESSAGE_REJECT, .reason = REJECT_NO_LISTENER, .to = request->from });
	else if (listener->request_count >= listener->backlog || !admit(listener, peer, request, &to))
		message_send(peer, (struct message){ .kind = MESSAGE_BUSY, .to = request->from });
}

void listener_hand_over(struct id *listener, struct id *id)
{
	list_remove(&id->in_requests);
	listener->request_count--;
	id->public.context = listener->public.context;
}
