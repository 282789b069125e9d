/* A dial's tries over RDMA. A stock rsocket has no TCP listener, so a stream whose hello is refused, foreign or slow to
 * come also tries the same port directly, and takes whichever answers first. */
#include <stdio.h>

#include "base/clock.h"
#include "setup/dialing.h"

#define HEAD_START_OF_TCP (250 * MILLISECOND)

_Static_assert(sizeof(((struct invitation *)0)->secret) == RC_TOKEN, "the secret is the token");

static const struct terms *own_terms(const struct dial *dial)
{
	return &dial->handshake.agreement.terms[SIDE_DIALER];
}

static int start_try(struct dial *dial, union ip_address from, union ip_address to, const uint8_t *token,
                     rc_connect_done *settled, bool is_brief)
{
	const struct rc_terms terms = rdma_terms_of(own_terms(dial), dial->handshake.fd);
	int error = rc_dial(from, to, &terms, token, settled, dial, &dial->handshake.rdma);
	if (!error &&
	    (error = service_timer_start(&dial->rdma_timer,
	                                 deadline_after(is_brief ? RDMA_SHORT_TIMEOUT : RDMA_LONG_TIMEOUT))) != 0)
		handshake_discard(&dial->handshake);
	return error;
}

static void offer_try_done(void *owner, struct link *link, int error)
{
	(void)link;
	struct dial *dial = owner;
	service_timer_stop(&dial->rdma_timer);
	if (error)
		handshake_discard(&dial->handshake);
	if ((error = dial_report(dial, obstacle_of_rdma_error(error))) != -EAGAIN)
		dial_finish(dial, error);
}

int dial_rdma_try_offer(struct dial *dial, const struct hello *offer)
{
	union ip_address from = dial->from, to = { .v6.sin6_family = AF_INET6 };
	memcpy(&to.v6.sin6_addr, offer->rdma_address, sizeof offer->rdma_address);
	if (ip_address_is_any(&to))
		to = dial->to;
	to.v4.sin_port = offer->rdma_port;
	from.v4.sin_port = 0;
	return start_try(dial, from, to, dial->invitation.secret, offer_try_done,
	                 !dial->handshake.agreement.choice.obstacle[PATH_TCP]);
}

/* TCP's error stands, unless this end was itself the obstacle. */
static int final_error(struct dial *dial)
{
	struct choice *choice = &dial->handshake.agreement.choice;
	size_t used = strlen(dial->reason);
	if (dial->direct_error == RC_NEEDS_HELLO)
		snprintf(dial->reason + used, REASON_MAX - used, "; a stock rsocket is not tried over iWARP");
	if (dial->direct_error != -EDQUOT)
		return dial->tcp_error;
	choice_block(choice, PATH_RDMA, OBSTACLE_LOCKED_MEMORY, SIDE_DIALER);
	choice_block(choice, PATH_SHM, OBSTACLE_NO_HELLO, SIDE_LISTENER);
	choice_block(choice, PATH_TCP, OBSTACLE_NO_HELLO, SIDE_LISTENER);
	return choice_refuse(choice, SIDE_DIALER, dial->reason);
}

static void direct_try_done(void *owner, struct link *link, int error)
{
	(void)link;
	struct dial *dial = owner;
	service_timer_stop(&dial->rdma_timer);
	if (!error) {
		dial_drop_tcp(dial);
		dial->handshake.agreement.had_no_hello = true;
		choice_block(&dial->handshake.agreement.choice, PATH_SHM, OBSTACLE_NO_HELLO, SIDE_LISTENER);
		dial_finish(dial, 0);
		return;
	}
	handshake_discard(&dial->handshake);
	dial->direct = DIRECT_FAILED;
	dial->direct_error = error;
	if (dial->tcp_error)
		dial_finish(dial, final_error(dial));
}

static void try_directly(struct dial *dial)
{
	bool is_brief = dial->tcp_error && (own_terms(dial)->paths & path_bit(PATH_TCP));
	dial->direct_error = start_try(dial, dial->from, dial->to, RC_NO_TOKEN, direct_try_done, is_brief);
	dial->direct = dial->direct_error ? DIRECT_FAILED : DIRECT_UNDER_WAY;
}

static void rdma_timer_expired(struct service_timer *timer)
{
	struct dial *dial = container_of(timer, struct dial, rdma_timer);
	if (dial->direct == DIRECT_UNTRIED)
		try_directly(dial);
	else if (dial->direct == DIRECT_UNDER_WAY)
		direct_try_done(dial, NULL, -ETIMEDOUT);
	else
		offer_try_done(dial, NULL, -ETIMEDOUT);
}

void dial_rdma_prepare(struct dial *dial)
{
	struct choice *choice = &dial->handshake.agreement.choice;
	dial->rdma_timer.expired = rdma_timer_expired;
	if (ip_address_is_loopback(&dial->to) || ip_address_is_any(&dial->to))
		choice_block(choice, PATH_RDMA, OBSTACLE_NO_ROUTE, SIDE_DIALER);
	if (choice->obstacle[PATH_RDMA] || own_terms(dial)->service != SERVICE_STREAM)
		return;
	dial->direct = DIRECT_UNTRIED;
	/* No early direct try to our own host: it always refuses a closed port at once, and a slow listener on it is
	 * still best reached by shm. */
	union ip_address source = ip_address_of_socket(dial->handshake.fd);
	if (!ip_address_same_host(&source, &dial->to))
		service_timer_start(&dial->rdma_timer, deadline_after(HEAD_START_OF_TCP));
}

void dial_rdma_rule_out_direct(struct dial *dial)
{
	service_timer_stop(&dial->rdma_timer);
	handshake_discard(&dial->handshake);
	dial->direct = DIRECT_RULED_OUT;
}

int dial_rdma_after_tcp_failure(struct dial *dial, int error)
{
	if (dial->direct == DIRECT_RULED_OUT || error == -EPROTONOSUPPORT ||
	    error == -EPROTOTYPE) /* shunt has answered */
		return error;
	dial->tcp_error = error;
	dial_drop_tcp(dial);
	if (dial->direct == DIRECT_UNTRIED)
		try_directly(dial);
	return dial->direct == DIRECT_FAILED ? final_error(dial) : -EAGAIN;
}
