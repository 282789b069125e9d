/* Carries out work requests, in the least convenient order that the specifications allow:
 *
 * - A read fetches its bytes late, after the requests behind it that have no fence.
 * - On iWARP a write or a send completes once its bytes have been taken, and lands later. */
#include "mock_device/device/device.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define RETRY_TIME_NS 3000000000U
enum { ROUTING_HEADER = 40, MUST_WAIT = -1 };

struct work {
	struct work *next;
	struct ibv_send_wr request;
	struct ibv_sge local;
	char *bytes;
	uint64_t due, gives_up_at;
	bool has_started, has_landed, is_reported;
};

struct posted_receive {
	struct posted_receive *next;
	struct receive_request request;
};

static uint32_t *busy_pairs;
static size_t busy_count, busy_room;
static uint64_t now, next_due;

static void *checked(void *memory)
{
	if (!memory)
		abort();
	return memory;
}

static bool has_come(uint64_t time)
{
	if (time > now && time < next_due)
		next_due = time;
	return time <= now;
}

static void complete(uint32_t handle, struct ibv_wc completion)
{
	const struct object *queue = object_find(handle, CREATE_COMPLETIONS);
	if (!queue)
		return;
	struct completion_ring *ring = queue->completions.ring;
	if (ring->added - ring->polled >= queue->completions.size) {
		complain("a completion queue overflowed");
		return;
	}
	ring->entries[ring->added % queue->completions.size] = completion;
	ring->added++;
	const struct object *channel = object_find(queue->parent, CREATE_CHANNEL);
	if (channel && atomic_exchange(&ring->is_armed, false))
		(void)!write(channel->pipe, &queue->completions.cookie, sizeof queue->completions.cookie);
}

static void complete_receive(struct object *pair, struct ibv_wc completion)
{
	struct posted_receive *receive = pair->pair.first_receive;
	pair->pair.first_receive = receive->next;
	pair->pair.receives--;
	completion.wr_id = receive->request.id;
	completion.qp_num = pair->handle;
	complete(pair->pair.receive_completions, completion);
	free(receive);
}

static void report(struct object *pair, struct work *work, enum ibv_wc_status status)
{
	enum ibv_wr_opcode opcode = work->request.opcode;
	if (work->is_reported)
		return;
	work->is_reported = true;
	pair->pair.sends--;
	if (status != IBV_WC_SUCCESS || pair->pair.signals_all || (work->request.send_flags & IBV_SEND_SIGNALED))
		complete(pair->pair.send_completions,
		         (struct ibv_wc){ .wr_id = work->request.wr_id,
		                          .status = status,
		                          .qp_num = pair->handle,
		                          .opcode = opcode == IBV_WR_SEND                   ? IBV_WC_SEND
		                                    : opcode == IBV_WR_RDMA_READ            ? IBV_WC_RDMA_READ
		                                    : opcode == IBV_WR_ATOMIC_CMP_AND_SWP   ? IBV_WC_COMP_SWAP
		                                    : opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? IBV_WC_FETCH_ADD
		                                                                            : IBV_WC_RDMA_WRITE });
}

static void drop_first(struct object *pair)
{
	struct work *work = pair->pair.first;
	pair->pair.first = work->next;
	free(work->bytes);
	free(work);
}

void fail_pair(struct object *pair)
{
	bool had_failed = pair->pair.state == IBV_QPS_ERR;
	pair->pair.state = IBV_QPS_ERR;
	for (; pair->pair.first; drop_first(pair))
		report(pair, pair->pair.first, IBV_WC_WR_FLUSH_ERR);
	while (pair->pair.first_receive)
		complete_receive(pair, (struct ibv_wc){ .status = IBV_WC_WR_FLUSH_ERR });
	if (is_iwarp && !had_failed)
		end_connection_of(pair);
}

void post_receive(struct object *pair, struct receive_request request)
{
	struct posted_receive *receive = checked(malloc(sizeof *receive));
	*receive = (struct posted_receive){ .request = request };
	*(pair->pair.first_receive ? &pair->pair.last_receive->next : &pair->pair.first_receive) = receive;
	pair->pair.last_receive = receive;
	if (++pair->pair.receives > pair->pair.limits.max_recv_wr)
		complain("a receive queue overflowed");
	if (pair->pair.state == IBV_QPS_ERR)
		fail_pair(pair);
}

void post_send(struct object *pair, const struct send_request *send)
{
	struct work *work = checked(malloc(sizeof *work));
	*work = (struct work){ .request = send->request, .local = send->local };
	if (send->request.send_flags & IBV_SEND_INLINE)
		work->bytes = memcpy(checked(malloc(INLINE_MAX)), send->inline_bytes, INLINE_MAX);
	*(pair->pair.first ? &pair->pair.last->next : &pair->pair.first) = work;
	pair->pair.last = work;
	if (++pair->pair.sends > pair->pair.limits.max_send_wr)
		complain("a send queue overflowed");
	if (pair->pair.state == IBV_QPS_ERR)
		fail_pair(pair);
	if (pair->pair.is_busy)
		return;
	pair->pair.is_busy = true;
	if (busy_count == busy_room)
		busy_pairs = checked(realloc(busy_pairs, (busy_room = 2 * busy_room + 1) * sizeof *busy_pairs));
	busy_pairs[busy_count++] = pair->handle;
}

/* A key works only on a queue pair of its own protection domain. An empty range needs no key. */
static bool may_access(const struct object *pair, struct ibv_sge range, uint32_t rights)
{
	const struct object *region = object_find(range.lkey, CREATE_REGION);
	if (range.length == 0 || !region)
		return range.length == 0;
	uint64_t within = range.addr - region->region.address;
	return region->parent == pair->parent && (region->region.rights & rights) == rights &&
	       within <= region->region.size && range.length <= region->region.size - within;
}

static bool load(const struct object *pair, uint64_t address, void *bytes, size_t size)
{
	return size == 0 || pread(pair->owner->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

/* Stores the last word last. */
static bool store(const struct object *pair, uint64_t address, const void *bytes, size_t size)
{
	size_t head = size > sizeof(uint64_t) ? size - sizeof(uint64_t) : 0;
	int memory = pair->owner->memory;
	return (head == 0 || pwrite(memory, bytes, head, (off_t)address) == (ssize_t)head) &&
	       (size == 0 || pwrite(memory, (const char *)bytes + head, size - head, (off_t)(address + head)) ==
	                             (ssize_t)(size - head));
}

static bool is_atomic(const struct work *work)
{
	return work->request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || work->request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static bool is_read(const struct work *work)
{
	return work->request.opcode == IBV_WR_RDMA_READ;
}

static int start(struct object *pair, struct work *work)
{
	work->has_started = true;
	work->due = now + (is_read(work) ? 2 * delay_ns : is_iwarp ? delay_ns : 0);
	if (work->bytes)
		return IBV_WC_SUCCESS;
	work->bytes = checked(malloc(work->local.length + sizeof(uint64_t)));
	if (is_read(work) || is_atomic(work)) /* on iWARP, the answer to a read comes as a write */
		return may_access(pair, work->local, is_iwarp ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_LOCAL_WRITE)
		               ? IBV_WC_SUCCESS
		               : IBV_WC_LOC_PROT_ERR;
	return may_access(pair, work->local, 0) && load(pair, work->local.addr, work->bytes, work->local.length)
	               ? IBV_WC_SUCCESS
	               : IBV_WC_LOC_PROT_ERR;
}

static int await_answer(struct work *work)
{
	if (!work->gives_up_at)
		work->gives_up_at = now + RETRY_TIME_NS;
	return has_come(work->gives_up_at) ? IBV_WC_RETRY_EXC_ERR : MUST_WAIT;
}

static int land_send(struct object *pair, struct object *peer, struct work *work)
{
	uint32_t header = pair->pair.is_datagram ? ROUTING_HEADER : 0, size = header + work->local.length;
	struct ibv_sge room = peer->pair.first_receive->request.local;
	if (size > room.length || !may_access(peer, room, IBV_ACCESS_LOCAL_WRITE))
		return IBV_WC_REM_INV_REQ_ERR;
	if (!store(peer, room.addr + header, work->bytes, work->local.length))
		return await_answer(work);
	complete_receive(peer, (struct ibv_wc){ .opcode = IBV_WC_RECV, .byte_len = size, .src_qp = pair->handle });
	return IBV_WC_SUCCESS;
}

static int land_atomic(struct object *pair, struct object *peer, struct work *work)
{
	const struct ibv_sge word = { work->request.wr.atomic.remote_addr, sizeof(uint64_t),
		                      work->request.wr.atomic.rkey };
	uint64_t before, operand = work->request.wr.atomic.compare_add;
	if (!may_access(peer, word, IBV_ACCESS_REMOTE_ATOMIC) || word.addr % sizeof before)
		return IBV_WC_REM_ACCESS_ERR;
	if (!load(peer, word.addr, &before, sizeof before))
		return await_answer(work);
	if (work->request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		store(peer, word.addr, &(uint64_t){ before + operand }, sizeof before);
	else if (before == operand)
		store(peer, word.addr, &work->request.wr.atomic.swap, sizeof before);
	store(pair, work->local.addr, &before, sizeof before);
	return IBV_WC_SUCCESS;
}

static int land_transfer(struct object *pair, struct object *peer, struct work *work)
{
	const struct ibv_sge range = { work->request.wr.rdma.remote_addr, work->local.length,
		                       work->request.wr.rdma.rkey };
	if (!may_access(peer, range, is_read(work) ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE))
		return IBV_WC_REM_ACCESS_ERR;
	if (is_read(work) ? !load(peer, range.addr, work->bytes, range.length)
	                  : !store(peer, range.addr, work->bytes, range.length))
		return await_answer(work);
	if (is_read(work))
		store(pair, work->local.addr, work->bytes, range.length);
	if (work->request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		complete_receive(peer, (struct ibv_wc){ .opcode = IBV_WC_RECV_RDMA_WITH_IMM,
		                                        .byte_len = range.length,
		                                        .imm_data = work->request.imm_data,
		                                        .wc_flags = IBV_WC_WITH_IMM });
	return IBV_WC_SUCCESS;
}

/* Returns a completion status, or MUST_WAIT. */
static int land(struct object *pair, struct object *peer, struct work *work)
{
	bool is_send = work->request.opcode == IBV_WR_SEND;
	bool is_ready = peer && peer->pair.state >= IBV_QPS_RTR && peer->pair.state != IBV_QPS_ERR;
	if (pair->pair.is_datagram) {
		if (is_ready && peer->pair.is_datagram && peer->pair.first_receive)
			land_send(pair, peer, work);
		return IBV_WC_SUCCESS;
	}
	if (!is_ready)
		return await_answer(work);
	if ((is_send || work->request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) && !peer->pair.first_receive)
		return is_iwarp ? IBV_WC_REM_OP_ERR : MUST_WAIT; /* iWARP has no "receiver not ready" */
	return (is_send ? land_send : is_atomic(work) ? land_atomic : land_transfer)(pair, peer, work);
}

static void fail_at(struct object *pair, struct work *failed, int status)
{
	struct object *peer = object_find(pair->pair.peer, CREATE_PAIR);
	for (struct work *work = pair->pair.first; work != failed; work = work->next)
		report(pair, work, work->has_landed ? IBV_WC_SUCCESS : IBV_WC_WR_FLUSH_ERR);
	report(pair, failed, (enum ibv_wc_status)status);
	fail_pair(pair);
	if (peer && (status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_INV_REQ_ERR))
		fail_pair(peer);
}

/* Returns whether the request landed. If it failed, the queue is gone. */
static bool try_to_land(struct object *pair, struct work *work)
{
	uint32_t peer = pair->pair.is_datagram ? work->request.wr.ud.remote_qpn : pair->pair.peer;
	int status = has_come(work->due) ? land(pair, object_find(peer, CREATE_PAIR), work) : MUST_WAIT;
	if (status != IBV_WC_SUCCESS && status != MUST_WAIT)
		fail_at(pair, work, status);
	if (status != IBV_WC_SUCCESS)
		return false;
	requests_carried++;
	return work->has_landed = true;
}

/* Starts requests up to a fence that must wait, and lands all but the reads, in order. */
static void run_ahead_of_reads(struct object *pair)
{
	bool is_reading = false, is_held_up = false;
	for (struct work *work = pair->pair.first; work; work = work->next) {
		if (work->has_landed)
			continue;
		if (is_reading && (work->request.send_flags & IBV_SEND_FENCE))
			return;
		int status = work->has_started ? IBV_WC_SUCCESS : start(pair, work);
		if (status != IBV_WC_SUCCESS) {
			fail_at(pair, work, status);
			return;
		}
		is_reading |= is_read(work);
		is_held_up = is_held_up || (!is_read(work) && !try_to_land(pair, work));
		if (is_held_up && (!is_iwarp || !pair->pair.first))
			return;
	}
}

static void run_pair(struct object *pair)
{
	for (bool has_read = true; has_read;) {
		run_ahead_of_reads(pair);
		struct work *oldest = pair->pair.first;
		while (oldest && oldest->has_landed)
			oldest = oldest->next;
		has_read = oldest && is_read(oldest) && oldest->has_started && try_to_land(pair, oldest);
		for (struct work *work = pair->pair.first;
		     work && (work->has_landed || (is_iwarp && work->has_started && !is_read(work))); work = work->next)
			report(pair, work, IBV_WC_SUCCESS);
		while (pair->pair.first && pair->pair.first->has_landed)
			drop_first(pair);
	}
	if (!pair->pair.first && pair->pair.is_closing)
		fail_pair(pair);
}

int64_t run_queues(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	now = (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
	next_due = UINT64_MAX;
	size_t kept = 0;
	for (size_t i = 0; i < busy_count; i++) {
		struct object *pair = object_find(busy_pairs[i], CREATE_PAIR);
		if (pair)
			run_pair(pair);
		if (pair && (pair->pair.is_busy = pair->pair.first))
			busy_pairs[kept++] = pair->handle;
	}
	busy_count = kept;
	return next_due == UINT64_MAX ? -1 : (int64_t)(next_due - now);
}
