#include "crashes/survivor/plan.h"

#include "support/suite.h"

/* Fewer segments than the initial congestion window, and fewer bytes than the initial receive window. */
enum { FEW_SENDS = 4, SMALL_SEND = 8 * KIB };
enum { TIGHT_BUFFER = 32 * KIB, REPLY_MAX = 8 * KIB, PAUSE_MAX_US = 400 };
enum { PING_CALLS = 160, BURST_CALLS = 32, INSTRUCTIONS = 500 };
/* The longer outlasts the timer that returns unread bytes to TCP. */
enum { IDLE_US = 1500, LONG_IDLE_US = 230000, LONG_ONE_IN = 100 };

static bool one_in(struct random *random, size_t odds)
{
	return random_below(random, odds) == 0;
}

static void plan_burst(struct plan *plan, struct random *random)
{
	/* Well within a ring, about a ring, and enough to fill the send queue. */
	static const size_t limits[] = { 4 * KIB, 4 * KIB, 32 * KIB, 32 * KIB, 32 * KIB, 256 * KIB };
	size_t most = plan->arrives_at_once ? SMALL_SEND : limits[random_below(random, COUNT_OF(limits))];
	bool is_dense = one_in(random, 2);
	plan->send_count = 1 + (int)random_below(random, plan->arrives_at_once ? FEW_SENDS : SENDS_MAX);
	for (int i = 0; i < plan->send_count; i++)
		plan->sends[i] = is_dense ? 1 + random_below(random, most) : random_size(random, most);
	if (!plan->arrives_at_once && one_in(random, 4))
		plan->buffer_size = TIGHT_BUFFER;
	plan->last_action = one_in(random, 3) ? IDLES : random_below(random, LAST_ACTIONS);
	if (plan->last_action == BLOCKS_IN_SEND && plan->arrives_at_once)
		plan->last_action = IDLES;
	if (plan->last_action == BLOCKS_IN_SEND)
		plan->blocking_send = 1 + random_below(random, one_in(random, 4) ? BEYOND_BUFFERS : MIB);
}

static void plan_strike(struct plan *plan, struct random *random)
{
	plan->moment = one_in(random, 6)   ? IN_PINGS
	               : one_in(random, 2) ? plan->send_count
	                                   : (int)random_below(random, (size_t)plan->send_count);
	plan->counts_steps = plan->moment != IN_PINGS && one_in(random, 6);
	plan->count = 1 + (int)random_below(random, plan->moment == IN_PINGS ? PING_CALLS
	                                            : plan->counts_steps     ? INSTRUCTIONS
	                                                                     : BURST_CALLS);
	plan->idle_us = one_in(random, LONG_ONE_IN) ? LONG_IDLE_US : (int)random_below(random, IDLE_US);
	/* Which bytes precede a reset is certain only if all have arrived. After a FIN, no read would show it. */
	if (plan->arrives_at_once && plan->moment != IN_PINGS && plan->last_action != SHUTS_DOWN && one_in(random, 3))
		plan->reset = one_in(random, 2) ? BY_UNREAD_BYTES : BY_ZERO_LINGER;
}

static void plan_reading(struct plan *plan, struct random *random)
{
	plan->start = one_in(random, 2) ? AFTER_STRIKE : random_below(random, AFTER_STRIKE);
	plan->reader = one_in(random, 3) ? ITSELF : random_below(random, READERS);
	plan->head = one_in(random, 2) ? random_size(random, READ_MAX) : 0;
	plan->pause_us = one_in(random, 2) ? (int)random_below(random, PAUSE_MAX_US) : 0;
	plan->has_old_set = one_in(random, 2);
	if (plan->reader == STDIO)
		plan->method = BY_RECV;
	plan->shutdown = NO_SHUTDOWN;
	if (plan->reset)
		return;
	/* After SHUT_RD, a read that finds nothing gives 0 although more may come. */
	if (one_in(random, 4))
		plan->shutdown = plan->arrives_at_once && plan->failure == KILLED && plan->start == AFTER_STRIKE
		                         ? (int)random_below(random, SHUT_RDWR + 1)
		                         : SHUT_WR;
	if (plan->failure == STOPPED_THEN_CONTINUED && plan->last_action < CLOSES && one_in(random, 2))
		plan->reply = random_size(random, REPLY_MAX);
}

void make_plan(struct plan *plan, int round)
{
	struct random random = random_start((unsigned)round * 2654435761U);
	*plan = (struct plan){ .round = round, .failure = round % FAILURES };
	plan->salt = random_below(&random, MIB);
	plan->victim_listens = one_in(&random, 2);
	plan->prefers_ipv6 = one_in(&random, 4);
	plan->method = random_below(&random, METHODS);
	/* A peek frees no room, so it could wait for ever for bytes that are still with the sender. */
	plan->arrives_at_once = one_in(&random, 5) || one_in(&random, 4) || plan->method == BY_PEEK_WAITALL;
	plan_burst(plan, &random);
	plan_strike(plan, &random);
	plan_reading(plan, &random);
}

const char *failure_name(enum failure failure)
{
	static const char *const names[FAILURES] = { "killed", "stopped, then killed", "stopped, then continued" };
	return names[failure];
}

static void print_victim(FILE *file, const struct plan *plan)
{
	static const char *const last_actions[LAST_ACTIONS] = { "idles",      "sends and blocks", "calls fdopen",
		                                                "shuts down", "closes",           "exits" };
	static const char *const resets[RESETS] = { "", ", leaving bytes unread", ", with a zero linger" };
	fprintf(file, "  the victim %s%s, makes %d%s sends and %s%s%s\n", plan->victim_listens ? "listens" : "connects",
	        plan->prefers_ipv6 ? " on IPv6" : "", plan->send_count, plan->arrives_at_once ? " small" : "",
	        last_actions[plan->last_action], resets[plan->reset], plan->buffer_size ? ", with tight buffers" : "");
	fprintf(file, "  it is %s, %d %s from ", failure_name(plan->failure), plan->count,
	        plan->counts_steps ? "instructions" : "entries and exits of system calls");
	if (plan->moment == IN_PINGS)
		fprintf(file, "its first byte");
	else
		fprintf(file, "the end of send %d", plan->moment);
	fprintf(file, ", or after %d us of rest\n", plan->idle_us);
}

void print_plan(FILE *file, const struct plan *plan)
{
	static const char *const starts[STARTS] = { "at once", "after the burst", "after the strike" };
	static const char *const shutdowns[] = { "", " after SHUT_RD", " after SHUT_WR", " after SHUT_RDWR" };
	static const char *const readers[READERS] = {
		"itself", "a forked child",           "an orphaned child",
		"stdio",  "a receiver of SCM_RIGHTS", "a receiver of SCM_RIGHTS without shunt",
		"exec",   "exec without shunt",       "posix_spawn without shunt"
	};
	static const char *const methods[METHODS] = { "recv",     "MSG_PEEK",    "MSG_PEEK|MSG_WAITALL",
		                                      "FIONREAD", "splice",      "SO_RCVLOWAT",
		                                      "poll",     "select",      "epoll",
		                                      "EPOLLET",  "EPOLLONESHOT" };
	print_victim(file, plan);
	fprintf(file, "  the survivor starts %s, sends %zu bytes, reads up to %zu, and the rest%s through %s by %s\n",
	        starts[plan->start], plan->reply, plan->head, shutdowns[plan->shutdown + 1], readers[plan->reader],
	        methods[plan->method]);
}
