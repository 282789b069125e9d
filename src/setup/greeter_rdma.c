/* A greeter's requests over RDMA. One with a token belongs to a hello. One with none is a stock rsocket's, and becomes
 * a greeting of its own, whose socket is never connected. */
#include <netinet/tcp.h>

#include "base/clock.h"
#include "base/own_fd.h"
#include "setup/greeting.h"

void greeting_drop_rdma(struct greeting *greeting)
{
	if (greeting->arrival.rdma)
		greeting->arrival.rdma->ops->close(greeting->arrival.rdma, true);
	greeting->arrival.rdma = NULL;
}

static void note_outcome(struct greeting *greeting, int error)
{
	struct agreement *agreement = &greeting->arrival.agreement;
	int result = -EAGAIN;
	greeting->rdma_is_settled = true;
	choice_block(&agreement->choice, PATH_RDMA, obstacle_of_rdma_error(error), SIDE_LISTENER);
	if (error)
		greeting_drop_rdma(greeting);
	if (agreement->had_no_hello)
		result = error ? choice_refuse(&agreement->choice, SIDE_LISTENER, greeting->reason)
		               : greeting_deliver(greeting);
	else if (greeting->awaits_rdma)
		result = greeting_judge(greeting);
	if (result != -EAGAIN)
		greeting_finish(greeting, result);
}

static void settled(void *owner, struct link *link, int error)
{
	(void)link;
	note_outcome(owner, error);
}

static struct greeting *greeting_with_token(struct greeter *greeter, const uint8_t token[RC_TOKEN])
{
	list_for_each(node, &greeter->greetings) {
		struct greeting *greeting = container_of(node, struct greeting, in_greeter);
		if (greeting->offered == PATH_RDMA && !greeting->arrival.rdma && !greeting->rdma_is_settled &&
		    memcmp(greeting->invitation.secret, token, RC_TOKEN) == 0)
			return greeting;
	}
	return NULL;
}

/* With the options that the kernel would have handed on. */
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

static bool is_shared(const struct greeter *greeter)
{
	return greeter->is_inherited || (greeter->is_shared && *greeter->is_shared);
}

static struct greeting *greet_stock_peer(struct greeter *greeter)
{
	const struct terms *terms = &greeter->welcome.terms;
	if (terms->service != SERVICE_STREAM || !(terms->paths & path_bit(PATH_RDMA)) || is_shared(greeter) ||
	    !service_is_watching(&greeter->watch) || greeter_is_full(greeter))
		return NULL;
	int fd = socket_like(greeter->fd);
	struct greeting *greeting = fd < 0 ? NULL : greeting_new(greeter, fd);
	if (!greeting)
		return NULL;
	struct agreement *agreement = &greeting->arrival.agreement;
	agreement->had_no_hello = true;
	agreement->choice = (struct choice){ { [PATH_SHM] = OBSTACLE_NO_HELLO, [PATH_TCP] = OBSTACLE_NO_HELLO } };
	service_timer_start(&greeting->timer, deadline_after(RDMA_PATIENT_TRY));
	return greeting;
}

static void requested(void *owner, struct rc_request *request, const uint8_t token[RC_TOKEN])
{
	static const uint8_t no_token[RC_TOKEN];
	struct greeter *greeter = owner;
	struct greeting *greeting = memcmp(token, no_token, RC_TOKEN) == 0 ? greet_stock_peer(greeter)
	                                                                   : greeting_with_token(greeter, token);
	if (!greeting)
		return;
	const struct rc_terms terms =
		rdma_terms_of(&greeting->arrival.agreement.terms[SIDE_LISTENER], greeting->arrival.fd);
	int error = rc_accept(request, &terms, settled, greeting, &greeting->arrival.rdma);
	if (error)
		note_outcome(greeting, error);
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

/* The port of the same number may be taken: by a stock rsocket, or on iWARP by our own TCP socket. */
static int listen_over_rdma(struct greeter *greeter)
{
	union ip_address address = ip_address_of_socket(greeter->fd);
	bool one_family = address.any.sa_family == AF_INET || socket_int_option(greeter->fd, IPPROTO_IPV6, IPV6_V6ONLY);
	int error = ip_address_is_loopback(&address) ? -EHOSTUNREACH : fabric_survey();
	if (error && error != -ENETDOWN)
		return error;
	error = greeter->welcome.terms.service == SERVICE_STREAM
	                ? rc_listen(address, one_family, requested, greeter, &greeter->rdma)
	                : -EADDRINUSE;
	address.v4.sin_port = 0;
	if (error == -EADDRINUSE)
		error = rc_listen(address, one_family, requested, greeter, &greeter->rdma);
	if (error)
		return error;
	greeter->rdma_address = address_to_offer(&address);
	greeter->rdma_address.v4.sin_port = rc_listener_port(greeter->rdma);
	return 0;
}

enum obstacle greeter_offer_rdma(struct greeter *greeter)
{
	if (is_shared(greeter))
		return OBSTACLE_SHARED_LISTENER;
	if (greeter->is_closed)
		return OBSTACLE_RDMA_REFUSED;
	return greeter->rdma ? OBSTACLE_NONE : obstacle_of_rdma_error(listen_over_rdma(greeter));
}

void greeter_welcome_stock(struct greeter *greeter)
{
	if (greeter->welcome.terms.paths & path_bit(PATH_RDMA))
		listen_over_rdma(greeter);
}
