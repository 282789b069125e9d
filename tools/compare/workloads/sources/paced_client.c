/* paced_client PORT TIMEOUT CONNECTIONS RATE UNMEASURED MEASURED: after a busy spell, sends requests to echo_server at
 * a fixed rate, and prints what the measured ones cost both ends. It sleeps until a request is due, and never spins. */
#include "busy_spell.h"

#include <poll.h>
#include <sys/prctl.h>

struct request {
	long number; /* which the reply must repeat */
	char padding[REQUEST_SIZE - sizeof(long)];
};

struct schedule {
	double start, interval;
	long count, sent, answered;
	double *latencies; /* by request, from when it was due: a stall counts against all that it delays */
};

/* A connection has one request at a time. The one that has been idle longest takes the next. */
struct dispatcher {
	int idle[MOST_CONNECTIONS]; /* a circular queue of descriptors */
	int first_idle, idle_count;
	struct pollfd waiting[MOST_CONNECTIONS];
	long numbers[MOST_CONNECTIONS]; /* of the request for which each waits */
	int waiting_count;
};

static double due(const struct schedule *schedule, long number)
{
	return schedule->start + (double)(number + 1) * schedule->interval;
}

static void send_next(struct schedule *schedule, int fd)
{
	struct request request = { .number = schedule->sent++ };
	send_request(fd, &request, sizeof(request));
}

static void receive_reply(struct schedule *schedule, int fd, long number)
{
	struct request reply;
	receive_all(fd, &reply, sizeof(reply));
	require(reply.number == number, "a reply is not that of its request");
	schedule->latencies[number] = now() - due(schedule, number);
	schedule->answered++;
}

static void pace_one(struct schedule *schedule, int fd)
{
	for (long number = 0; number < schedule->count; number++) {
		sleep_until(due(schedule, number));
		send_next(schedule, fd);
		receive_reply(schedule, fd, number);
	}
}

static bool can_send(const struct dispatcher *dispatcher, const struct schedule *schedule)
{
	return dispatcher->idle_count > 0 && schedule->sent < schedule->count;
}

static void dispatch(struct dispatcher *dispatcher, struct schedule *schedule)
{
	int fd = dispatcher->idle[dispatcher->first_idle];
	dispatcher->first_idle = (dispatcher->first_idle + 1) % MOST_CONNECTIONS;
	dispatcher->idle_count--;
	dispatcher->numbers[dispatcher->waiting_count] = schedule->sent;
	dispatcher->waiting[dispatcher->waiting_count++] = (struct pollfd){ .fd = fd, .events = POLLIN };
	send_next(schedule, fd);
}

/* Waits, as pgbench does, only on the connections that await a reply, and only until the next request is due. */
static void collect(struct dispatcher *dispatcher, struct schedule *schedule)
{
	double left = due(schedule, schedule->sent) - now();
	struct timespec limit = timespec_of(left > 0 ? left : 0);
	checked(ppoll(dispatcher->waiting, (nfds_t)dispatcher->waiting_count,
	              can_send(dispatcher, schedule) ? &limit : NULL, NULL),
	        "ppoll");
	for (int i = dispatcher->waiting_count - 1; i >= 0; i--) {
		int fd = dispatcher->waiting[i].fd;
		if (!dispatcher->waiting[i].revents)
			continue;
		receive_reply(schedule, fd, dispatcher->numbers[i]);
		dispatcher->idle[(dispatcher->first_idle + dispatcher->idle_count++) % MOST_CONNECTIONS] = fd;
		int last = --dispatcher->waiting_count;
		dispatcher->waiting[i] = dispatcher->waiting[last];
		dispatcher->numbers[i] = dispatcher->numbers[last];
	}
}

static void pace_pool(struct schedule *schedule, struct dispatcher *dispatcher)
{
	while (schedule->answered < schedule->count) {
		if (dispatcher->waiting_count == 0)
			sleep_until(due(schedule, schedule->sent));
		while (can_send(dispatcher, schedule) && due(schedule, schedule->sent) <= now())
			dispatch(dispatcher, schedule);
		if (dispatcher->waiting_count > 0)
			collect(dispatcher, schedule);
	}
}

static void pace(struct dispatcher *dispatcher, double rate, long count, double *latencies)
{
	struct schedule schedule = { .start = now(), .interval = 1 / rate, .count = count, .latencies = latencies };
	if (dispatcher->idle_count == 1)
		pace_one(&schedule, dispatcher->idle[0]);
	else
		pace_pool(&schedule, dispatcher);
}

/* A process's clock counts all its threads, also those that have ended. */
static double servers_cpu_seconds(const struct pool *pool)
{
	double sum = 0;
	for (int i = 0; i < pool->count; i++) {
		clockid_t clock;
		if (i > 0 && pool->servers[i] == pool->servers[0])
			continue;
		require(clock_getcpuclockid(pool->servers[i], &clock) == 0, "cannot find a server's CPU clock");
		sum += seconds_on(clock);
	}
	return sum;
}

static int ascending(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;
	return (a > b) - (a < b);
}

int main(int argc, char **argv)
{
	require(argc == 7, "usage: paced_client PORT TIMEOUT CONNECTIONS RATE UNMEASURED MEASURED");
	double rate = number_from(argv[4], 1, 1e9);
	long unmeasured = (long)number_from(argv[5], 0, 1e8), measured = (long)number_from(argv[6], 1, 1e8);
	size_t size = (size_t)(unmeasured > measured ? unmeasured : measured) * sizeof(double);
	double *latencies = malloc(size);
	require(latencies, "out of memory");
	memset(latencies, 0xff, size); /* so that its page faults are not measured */

	struct pool pool = connect_pool(argv[1], (int)number_from(argv[3], 1, MOST_CONNECTIONS));
	struct dispatcher dispatcher = { .idle_count = pool.count };
	memcpy(dispatcher.idle, pool.fds, sizeof(pool.fds));
	busy_spell(&pool, REQUEST_SIZE, timeout_from(argv[2]));
	/* By default a sleep may end 50 us late, which is longer than a round trip. */
	checked(prctl(PR_SET_TIMERSLACK, 1UL), "prctl");
	pace(&dispatcher, rate, unmeasured, latencies);

	/* This process's CPU clock is read innermost, so that it leaves out the cost of reading the servers' clocks. */
	double on_tcp = tcp_bytes(), servers = servers_cpu_seconds(&pool);
	double start = now(), own = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
	pace(&dispatcher, rate, measured, latencies);
	own = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - own;
	double seconds = now() - start;
	servers = servers_cpu_seconds(&pool) - servers;
	on_tcp = tcp_bytes() - on_tcp;

	qsort(latencies, (size_t)measured, sizeof(double), ascending);
	printf("seconds=%.9f\ncpu_seconds=%.9f\nlatency=%.9f\nshare_on_tcp=%.4f\n", seconds, own + servers,
	       latencies[measured / 2], on_tcp / (2.0 * REQUEST_SIZE * (double)measured));
	free(latencies);
	return 0;
}
