/* Starts the adapter, and decides which thread drives it. While the program polls, the connections are not armed and no
 * packet costs a system call. A timer notices when polling has stopped, and hands them to the service thread. */
#include <stdio.h>

#include "core/adapter/queue_pair.h"
#include "paths/rdma/rdma.h"

#define IDLE_PERIOD MILLISECOND
#define EXIT_TIMEOUT SECOND

/* A flood must not keep the service thread, or a call of the program's, for ever. */
enum { EVENTS_PER_TURN = 1024 };

struct adapter adapter;

void adapter_run_deferred_work(void)
{
	struct shunt_event *event;
	for (int taken = 0;;) {
		if (!list_empty(&adapter.busy)) {
			queue_pair_pump(container_of(adapter.busy.next, struct queue_pair, in_schedule));
		} else if (taken == EVENTS_PER_TURN) {
			service_timer_start(&adapter.consumer, 0);
			break;
		} else if (!adapter.may_have_events || endpoint_fetch(adapter.endpoint, &event) != 0) {
			break;
		} else {
			peer_connections_take_event(event);
			taken++;
		}
	}
	adapter.may_have_events = false;
}

static void consume(struct service_timer *timer)
{
	(void)timer;
	adapter_enter_unbiased(NULL);
	adapter.may_have_events = true;
	adapter_leave();
}

/* Hands the connections to the service thread if no poll came in the last period; the next poll restarts this timer.
 * The check itself takes no lock, since that would cost a polling thread its bias. */
static void check_for_idleness(struct service_timer *timer)
{
	unsigned polls = atomic_load_explicit(&adapter.polls, memory_order_relaxed);
	if (polls != adapter.polls_seen) {
		adapter.polls_seen = polls;
		service_timer_start(timer, deadline_after(IDLE_PERIOD));
		return;
	}
	adapter_enter_unbiased(NULL);
	ack_send_delayed();
	endpoint_hand_over(adapter.endpoint, adapter.armed_queues > 0);
	adapter.may_have_events = true;
	adapter_leave();
}

bool adapter_poll(void)
{
	struct shunt_event *event;
	if (unlikely(!adapter.endpoint))
		return false;
	atomic_store_explicit(&adapter.polls, atomic_load_explicit(&adapter.polls, memory_order_relaxed) + 1,
	                      memory_order_relaxed);
	if (unlikely(!service_timer_is_running(&adapter.idle_timer)) && adapter.armed_queues == 0)
		service_timer_start(&adapter.idle_timer, deadline_after(IDLE_PERIOD));
	if (shunt_next(adapter.endpoint, &event, 0) != 0)
		return false;
	peer_connections_take_event(event);
	adapter.may_have_events = true;
	return true;
}

void adapter_count_armed(int change)
{
	adapter.armed_queues += (unsigned)change;
	if (adapter.endpoint && adapter.armed_queues == 0) {
		endpoint_resume_polling(adapter.endpoint);
	} else if (adapter.endpoint && change > 0 && adapter.armed_queues == 1) {
		ack_send_delayed();
		endpoint_hand_over(adapter.endpoint, true);
		adapter.may_have_events = true;
	}
}

int adapter_refuse_child(void)
{
	return misuse(-EBADF, "a forked child used something that its parent made: it must open the device for itself");
}

uint32_t adapter_random(uint32_t bound)
{
	/* Knuth's 64-bit linear congruence, whose high half is the good one. */
	adapter.random = adapter.random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (uint32_t)((adapter.random >> 32) * bound >> 32);
}

/* Listens on a free slot's port. The search starts at a random slot, so that the queue pair numbers of a process that
 * has just ended are unlikely to be reused soon. */
static int open_endpoint(shunt_endpoint **endpoint, uint32_t *slot)
{
	char uri[sizeof "shunt://127.0.0.1:65535"];
	const char *host = settings()->paths & path_bit(PATH_TCP) ? "" : "127.0.0.1";
	int error = -EADDRINUSE;
	sys_random(slot, sizeof *slot);
	for (int tries = 0; tries < ADAPTER_SLOTS && error == -EADDRINUSE; tries++) {
		*slot = (*slot + 1) % ADAPTER_SLOTS;
		snprintf(uri, sizeof uri, "shunt://%s:%u", host, (uint16_t)(settings()->first_slot_port + *slot));
		error = shunt_open(uri, endpoint);
	}
	return error ? misuse(error, "cannot listen on any of the %d TCP ports from %u (SHUNT_VERBS_PORTS): %s",
	                      ADAPTER_SLOTS, settings()->first_slot_port, error_text(error))
	             : 0;
}

int adapter_start(void)
{
	shunt_endpoint *endpoint = NULL;
	uint32_t slot = 0;
	control_lock();
	int error = adapter.endpoint ? 0 : open_endpoint(&endpoint, &slot);
	if (endpoint) {
		endpoint_set_consumer(endpoint, &adapter.consumer);
		adapter_enter_unbiased(NULL);
		adapter.endpoint = endpoint;
		adapter.slot = slot;
		endpoint_hand_over(endpoint, adapter.armed_queues > 0);
		adapter_leave();
	}
	control_unlock();
	return error;
}

/* Also runs in a forked child, which forgets the state that it inherited without freeing it. */
static void reset(void)
{
	adapter = (struct adapter){ .consumer.expired = consume,
		                    .idle_timer.expired = check_for_idleness,
		                    .loan_timer.expired = direct_access_timer_expired,
		                    .hold_timer.expired = check_hold_expired,
		                    .is_checking = settings()->check_mode != CHECK_OFF,
		                    .private_size = adapter.private_size,
		                    .random = settings()->faults.seed };
	shared_lock_init_private(&adapter.lock);
	list_init(&adapter.busy);
	list_init(&adapter.borrowers);
	list_init(&adapter.bypassing);
	list_init(&adapter.xrc_domains);
	list_init(&adapter.xrc_queues);
	list_init(&adapter.held);
	peers_reset();
	peer_connections_reset();
	keys_reset();
	queue_pairs_reset();
	groups_reset();
}

void shunt_adapter_install(const struct verbs_context *model, struct verbs_ex_private *(*find_priv)(void),
                           size_t private_size)
{
	static struct fork_action on_fork = { .run = reset };
	control_lock();
	fabric_disable();
	context_set_model(model, find_priv);
	adapter.private_size = round_up(private_size, _Alignof(max_align_t));
	reset();
	process_on_fork(&on_fork);
	if (adapter.is_checking)
		check_install();
	control_unlock();
}

/* A device would have sent what is posted long before its program had ended. */
static __attribute__((destructor)) void flush_at_exit(void)
{
	const struct timespec pause = { .tv_nsec = MILLISECOND / 4 };
	for (uint64_t deadline = deadline_after(EXIT_TIMEOUT); adapter.endpoint && adapter_enter_unbiased(NULL) == 0;
	     sys(SYS_nanosleep, &pause)) {
		check_release_held();
		ack_send_delayed();
		while (adapter_poll() && time_until(deadline) > 0)
			;
		adapter_run_deferred_work();
		bool is_over = peers_are_flushed() || time_until(deadline) == 0;
		adapter_leave();
		if (is_over)
			return;
	}
}
