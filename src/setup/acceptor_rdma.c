/* An acceptor's connection requests over RDMA. A request with a token belongs to a hello. A request with none is a
 * stock rsocket's, and becomes a pending handshake of its own, whose TCP socket is never connected. */
#include <netinet/tcp.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/own_fd.h"
#include "setup/pending_handshake.h"

void pending_handshake_drop_rdma(struct pending *pending)
{
	if (pending->arrival.rdma)
		pending->arrival.rdma->ops->close(pending->arrival.rdma, true);
	pending->arrival.rdma = NULL;
}

static void record_outcome(struct pending *pending, int error)
{
	struct agreement *agreement = &pending->arrival.agreement;
	int result = -EAGAIN;
	pending->rdma_is_done = true;
	choice_block(&agreement->choice, PATH_RDMA, obstacle_of_rdma_error(error), SIDE_LISTENER);
	if (error)
		pending_handshake_drop_rdma(pending);
	if (agreement->had_no_hello)
		result = error ? choice_refuse(&agreement->choice, SIDE_LISTENER, pending->reason)
		               : pending_handshake_deliver(pending);
	else if (pending->awaits_rdma)
		result = pending_handshake_check_try(pending);
	if (result != -EAGAIN)
		pending_handshake_finish(pending, result);
}

static void rdma_accept_done(void *owner, struct link *link, int error)
{
	(void)link;
	record_outcome(owner, error);
}

static struct pending *pending_handshake_with_token(struct acceptor *acceptor, const uint8_t token[RC_TOKEN])
{
	list_for_each(node, &acceptor->pending_handshakes) {
		struct pending *pending = container_of(node, struct pending, in_acceptor);
		if (pending->offered == PATH_RDMA && !pending->arrival.rdma && !pending->rdma_is_done &&
		    memcmp(pending->invitation.secret, token, RC_TOKEN) == 0)
			return pending;
	}
	return NULL;
}

/* A new TCP socket, with the options that an accepted socket would have inherited from `listening`. */
static int socket_like(int listening)
{
	static const struct {
		int level, name;
	} inherited[] = { { SOL_SOCKET, SO_KEEPALIVE },
		          { SOL_SOCKET, SO_REUSEADDR },
		          { IPPROTO_TCP, TCP_KEEPIDLE },
		          { IPPROTO_IP, IP_TOS } };
	int fd = own_fd_private(
		sys(SYS_socket, ip_address_of_socket(listening).any.sa_family, SOCK_STREAM | SOCK_CLOEXEC));
	for (size_t i = 0; i < COUNT_OF(inherited) && fd >= 0; i++)
		sys_set_int_option(fd, inherited[i].level, inherited[i].name,
		                   socket_int_option(listening, inherited[i].level, inherited[i].name));
	return fd;
}

static bool is_shared(const struct acceptor *acceptor)
{
	return acceptor->is_inherited || (acceptor->is_shared && *acceptor->is_shared);
}

static struct pending *accept_stock_peer(struct acceptor *acceptor)
{
	const struct terms *terms = &acceptor->listener_terms.terms;
	if (terms->service != SERVICE_STREAM || !(terms->paths & path_bit(PATH_RDMA)) || is_shared(acceptor) ||
	    !service_is_watching(&acceptor->watch) || acceptor_is_full(acceptor))
		return NULL;
	int fd = socket_like(acceptor->fd);
	struct pending *pending = fd < 0 ? NULL : pending_handshake_new(acceptor, fd);
	if (!pending)
		return NULL;
	struct agreement *agreement = &pending->arrival.agreement;
	agreement->had_no_hello = true;
	agreement->choice = (struct choice){ { [PATH_SHM] = OBSTACLE_NO_HELLO, [PATH_TCP] = OBSTACLE_NO_HELLO } };
	service_timer_start(&pending->timer, deadline_after(RDMA_LONG_TIMEOUT));
	return pending;
}

static void requested(void *owner, struct rc_request *request, const uint8_t token[RC_TOKEN])
{
	static const uint8_t no_token[RC_TOKEN];
	struct acceptor *acceptor = owner;
	struct pending *pending = memcmp(token, no_token, RC_TOKEN) == 0
	                                  ? accept_stock_peer(acceptor)
	                                  : pending_handshake_with_token(acceptor, token);
	if (!pending)
		return;
	const struct rc_terms terms =
		rdma_terms_of(&pending->arrival.agreement.terms[SIDE_LISTENER], pending->arrival.fd);
	int error = rc_accept(request, &terms, rdma_accept_done, pending, &pending->arrival.rdma);
	if (error)
		record_outcome(pending, error);
}

/* Where a device is forced, dialers are sent to its address, whichever they dialed. */
static union ip_address address_to_offer(const union ip_address *bound)
{
	union ip_address offered = { .v6.sin6_family = AF_INET6 };
	if (*settings()->rdma_device && ip_address_is_any(bound)) {
		union ip_address found =
			fabric_address_of_forced_device(&(union ip_address){ .v4.sin_family = AF_INET });
		offered = found.any.sa_family ? found : offered;
	}
	return offered;
}

/* The probe is cached, and spares a host with no device the search. */
static bool has_iwarp(void)
{
	return fabric_probe() != -ENODEV && fabric_has_iwarp();
}

/* Listens on the TCP socket's address, and on its port number or else a free one. */
static int listen_like_tcp(struct acceptor *acceptor, bool on_same_port, struct rc_listener **out)
{
	union ip_address address = ip_address_of_socket(acceptor->fd);
	bool one_family =
		address.any.sa_family == AF_INET || socket_int_option(acceptor->fd, IPPROTO_IPV6, IPV6_V6ONLY);
	int error = ip_address_is_loopback(&address) ? -EHOSTUNREACH : fabric_probe();
	if (error && error != -ENETDOWN)
		return error;
	if (!on_same_port)
		address.v4.sin_port = 0;
	return rc_listen(address, one_family, requested, acceptor, out);
}

/* Opens the listener that hellos offer. The port of the same number may be taken, or not cover every device. */
static int listen_over_rdma(struct acceptor *acceptor)
{
	bool wants_same_port = acceptor->listener_terms.terms.service == SERVICE_STREAM && !has_iwarp();
	int error = wants_same_port ? listen_like_tcp(acceptor, true, &acceptor->rdma) : -EADDRINUSE;
	if (error == -EADDRINUSE || error == RC_NEEDS_HELLO)
		error = listen_like_tcp(acceptor, false, &acceptor->rdma);
	if (error)
		return error;
	const union ip_address address = ip_address_of_socket(acceptor->fd);
	acceptor->rdma_address = address_to_offer(&address);
	acceptor->rdma_address.v4.sin_port = rc_listener_port(acceptor->rdma);
	return 0;
}

enum obstacle acceptor_offer_rdma(struct acceptor *acceptor)
{
	if (is_shared(acceptor))
		return OBSTACLE_SHARED_LISTENER;
	if (acceptor->is_closed)
		return OBSTACLE_RDMA_REFUSED;
	if (acceptor->rdma && rc_listener_is_lost(acceptor->rdma)) {
		rc_unlisten(acceptor->rdma);
		acceptor->rdma = NULL;
	}
	return acceptor->rdma ? OBSTACLE_NONE : obstacle_of_rdma_error(listen_over_rdma(acceptor));
}

void acceptor_listen_for_stock(struct acceptor *acceptor)
{
	if (!(acceptor->listener_terms.terms.paths & path_bit(PATH_RDMA)))
		return;
	if (!has_iwarp())
		listen_over_rdma(acceptor);
	else if (listen_like_tcp(acceptor, true, &acceptor->stock_rdma) == RC_NEEDS_HELLO)
		log_line(LOG_INFO, "stock rsockets cannot reach this listener: on iWARP that would take its TCP port");
}
