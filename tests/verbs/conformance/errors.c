/* Requests that fail, and what becomes of both queue pairs. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ends.h"

/* A variant is an opcode, a mistake and flags. */
enum { SEND = IBV_WR_SEND, WRITE = IBV_WR_RDMA_WRITE, READ = IBV_WR_RDMA_READ, ADD = IBV_WR_ATOMIC_FETCH_AND_ADD };
enum { OPCODE = 0xf, MISTAKE = 0xf0 };
enum {
	KEY = 0x10,
	RANGE = 0x20,
	RIGHT = 0x30,
	DOMAIN = 0x40,
	DEREGISTERED = 0x50,
	QP_RIGHT = 0x60,
	MISALIGNED = 0x70,
	IN_ERROR = 0x80,
	DESTROYED = 0x90,
	RESET = 0xa0,
	TOO_SMALL = 0xb0,
};
/* WARM: after many that succeed, when shunt0's requester has come to copy for itself. */
enum { WARM = 0x100, LARGE = 0x200, EVENT = 0x400, UC = 0x800 };
enum { WARMING_ROUNDS = 50 };

static uint32_t size_for(int variant)
{
	return (variant & OPCODE) == ADD ? sizeof(uint64_t) : variant & LARGE ? 100000 : SMALL;
}

static void open_for(int variant)
{
	open_both((struct shape){ .type = variant & UC ? IBV_QPT_UC : IBV_QPT_RC,
	                          .gives_up = (variant & MISTAKE) >= IN_ERROR && (variant & MISTAKE) <= RESET });
}

/* A second region over an end's memory, in another domain if that is the mistake. */
static struct ibv_mr *second_region(const struct end *end, int variant, int rights)
{
	struct ibv_pd *domain = (variant & MISTAKE) == DOMAIN ? ibv_alloc_pd(end->context) : end->pd;
	NEED(domain);
	struct ibv_mr *region = ibv_reg_mr(domain, end->bytes, size_for(variant), rights);
	NEED(region);
	return region;
}

static void free_second(const struct end *end, struct ibv_mr *region)
{
	struct ibv_pd *domain = region ? region->pd : end->pd;
	NEED(!region || ibv_dereg_mr(region) == 0);
	NEED(domain == end->pd || ibv_dealloc_pd(domain) == 0);
}

/* The request after a failed one is flushed. */
static void post_with_follower(struct work work)
{
	struct work follower = { .wr = { .wr_id = 2, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED } };
	struct ibv_send_wr *refused;
	work.wr.sg_list = work.list;
	work.wr.next = &follower.wr;
	work.wr.send_flags = 0;
	say_error("post", ibv_post_send(a.qp, &work.wr, &refused));
	say_completions(&a, 2);
	say_state(&a);
}

static void aim(struct work *work, uint32_t key, uint64_t offset)
{
	if (work->wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		work->wr.wr.atomic.rkey = key;
		work->wr.wr.atomic.remote_addr += offset;
	} else {
		work->wr.wr.rdma.rkey = key;
		work->wr.wr.rdma.remote_addr += offset;
	}
}

static void spoil_target(int mistake, struct ibv_mr **region)
{
	if (mistake == DEREGISTERED) {
		say_error("deregister", ibv_dereg_mr(*region));
		*region = NULL;
	} else if (mistake == QP_RIGHT) {
		say_error("forbid", take_step(&b, (struct step){ .mask = IBV_QP_ACCESS_FLAGS }));
	} else if (mistake == IN_ERROR || mistake == RESET) {
		say_error("modify", set_state(&b, mistake == RESET ? IBV_QPS_RESET : IBV_QPS_ERR));
	} else if (mistake == DESTROYED) {
		say_error("destroy", ibv_destroy_qp(b.qp));
		b.qp = NULL;
	}
}

static void fail_remotely(int variant)
{
	static unsigned char a_before[MEMORY_SIZE], b_before[MEMORY_SIZE];
	int opcode = variant & OPCODE, mistake = variant & MISTAKE;
	int right = opcode == WRITE  ? IBV_ACCESS_REMOTE_WRITE
	            : opcode == READ ? IBV_ACCESS_REMOTE_READ
	                             : IBV_ACCESS_REMOTE_ATOMIC;
	open_for(variant);
	struct ibv_mr *region = second_region(&b, variant, mistake == RIGHT ? ALL_RIGHTS & ~right : ALL_RIGHTS);
	struct work work = work_of(&a, &b, opcode, size_for(variant), 1);
	uint32_t key = region->rkey;
	aim(&work, key, 0);
	for (int round = 0; (variant & WARM) && round < WARMING_ROUNDS; round++) {
		struct work allowed = work;
		allowed.wr.opcode = mistake != RIGHT  ? work.wr.opcode
		                    : opcode == WRITE ? IBV_WR_RDMA_READ
		                                      : IBV_WR_RDMA_WRITE;
		perform(&a, allowed);
	}
	spoil_target(mistake, &region);
	memset(a.bytes, 0xaa, MEMORY_SIZE);
	memcpy(a_before, a.bytes, MEMORY_SIZE);
	memcpy(b_before, b.bytes, MEMORY_SIZE);
	aim(&work, mistake == KEY ? key ^ 0x80 : key, mistake == RANGE ? 8 : mistake == MISALIGNED ? 4 : 0);
	post_with_follower(work);
	say_whether("unchanged",
	            memcmp(a_before, a.bytes, MEMORY_SIZE) == 0 && memcmp(b_before, b.bytes, MEMORY_SIZE) == 0);
	if (variant & EVENT)
		say_event(&b, TIMEOUT_MS);
	rest(QUIET_MS);
	if (b.qp)
		say_state(&b);
	free_second(&b, region);
}

static struct ibv_sge spoilt_entry(const struct ibv_mr *region, int variant)
{
	int mistake = variant & MISTAKE;
	return (struct ibv_sge){ (uintptr_t)region->addr + (mistake == RANGE),
		                 size_for(variant) - (mistake == TOO_SMALL),
		                 region->lkey ^ (mistake == KEY ? 0x80 : 0) };
}

static void fail_locally(int variant)
{
	open_for(variant);
	struct ibv_mr *region = second_region(&a, variant, (variant & MISTAKE) == RIGHT ? 0 : ALL_RIGHTS);
	struct work work = work_of(&a, &b, variant & OPCODE, size_for(variant), 1);
	for (int round = 0; (variant & WARM) && round < WARMING_ROUNDS; round++)
		perform(&a, work);
	receive(&b, MEMORY_SIZE, 3);
	work.list[0] = spoilt_entry(region, variant);
	post_with_follower(work);
	say_strays(&b);
	say_state(&b);
	free_second(&a, region);
}

static void fail_receive(int variant)
{
	open_for(variant);
	struct ibv_mr *region = second_region(&b, variant, (variant & MISTAKE) == RIGHT ? 0 : ALL_RIGHTS);
	struct ibv_sge entry = spoilt_entry(region, variant);
	say_error("post", try_receive(&b, &entry, 1, 2));
	receive(&b, SMALL, 3);
	post(&a, work_of(&a, &b, IBV_WR_SEND, size_for(variant), 1));
	say_completions(&a, 1);
	say_completions(&b, 2);
	say_whether("no-more", is_untouched(&b, (variant & MISTAKE) == TOO_SMALL ? entry.length : 0, MEMORY_SIZE));
	say_state(&a);
	say_state(&b);
	free_second(&b, region);
}

/* Those before it succeed. */
static void fail_in_order(int is_local)
{
	open_for(0);
	struct work wrong = work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 1);
	*(is_local ? &wrong.list->lkey : &wrong.wr.wr.rdma.rkey) ^= 0x80;
	post(&a, work_of(&a, &b, IBV_WR_SEND, SMALL, 0));
	post(&a, wrong);
	post(&a, work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 2));
	receive(&b, SMALL, 3);
	say_completions(&a, 3);
	say_completions(&b, 1);
}

static void fail_behind_read(int variant)
{
	open_for(variant);
	struct work wrong = work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 1);
	wrong.wr.wr.rdma.rkey ^= 0x80;
	post(&a, work_of(&a, &b, IBV_WR_RDMA_READ, MEMORY_SIZE, 0));
	post(&a, wrong);
	say_completions(&a, 2);
}

static void run_out_of_rnr_retries(int opcode)
{
	open_both((struct shape){ .gives_up = true });
	post_with_follower(work_of(&a, &b, opcode, SMALL, 1));
	say_state(&b);
}

static void wait_for_receive(int variant)
{
	open_for(variant);
	for (int id = 0; id < 3; id++)
		post(&a, work_of(&a, &b, variant & OPCODE, size_for(variant), id));
	for (int id = 0; id < 3; id++) {
		say_strays(&a);
		receive(&b, MEMORY_SIZE, id);
		say_completions(&a, 1);
	}
	say_completions(&b, 3);
	say_whether("copied", memcmp(a.bytes, b.bytes, size_for(variant)) == 0);
}

static void lose_peer_while_waiting(int variant)
{
	open_for(variant);
	post(&a, work_of(&a, &b, IBV_WR_SEND, SMALL, 1));
	say_strays(&a);
	spoil_target(DESTROYED, NULL);
	say_completions(&a, 1);
}

static void start_with_wrong_psn(int variant)
{
	(void)variant;
	open_end(&a, (struct shape){ .gives_up = true });
	open_end(&b, (struct shape){ 0 });
	advance(&a, IBV_QPS_RTR, b.number);
	advance(&b, IBV_QPS_RTS, a.number);
	struct step step = step_to(&a, IBV_QPS_RTS, b.number);
	step.attributes.sq_psn = 1000;
	NEED(take_step(&a, step) == 0);
	post_with_follower(work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 1));
	say_whether("unchanged", is_untouched(&b, 0, SMALL));
}

/* The sender never learns of it, and the connection goes on. */
static void drop_unreliably(int variant)
{
	open_for(UC);
	struct work work = work_of(&a, &b, variant & OPCODE, SMALL, 1);
	work.wr.wr.rdma.rkey ^= 0x80;
	post(&a, work);
	say_completions(&a, 1);
	say_strays(&b);
	say_whether("unchanged", is_untouched(&b, 0, SMALL));
	receive(&b, SMALL, 3);
	perform(&a, work_of(&a, &b, IBV_WR_SEND, SMALL, 2));
	say_completions(&b, 1);
	say_state(&b);
}

static void use_foreign_opcode(int type)
{
	open_both((struct shape){ .type = type });
	say_error("post",
	          try_post(&a, work_of(&a, &b, type == IBV_QPT_UD ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, SMALL, 1)));
}

struct qp_info {
	uint64_t address;
	uint32_t number, key;
};

static _Noreturn void be_victim(int line)
{
	uint32_t peer;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	open_end(&b, (struct shape){ 0 });
	NEED(read(line, &peer, sizeof peer) == sizeof peer);
	advance(&b, IBV_QPS_RTS, peer);
	const struct qp_info qp_info = { (uintptr_t)b.bytes, b.number, b.mr->rkey };
	NEED(write(line, &qp_info, sizeof qp_info) == sizeof qp_info);
	for (;;)
		pause();
}

static void kill_peer(int variant)
{
	struct qp_info qp_info;
	int line[2];
	NEED(socketpair(AF_UNIX, SOCK_STREAM, 0, line) == 0);
	pid_t victim = fork();
	NEED(victim >= 0);
	if (victim == 0)
		be_victim(line[1]);
	open_end(&a, (struct shape){ 0 });
	NEED(write(line[0], &a.number, sizeof a.number) == sizeof a.number);
	NEED(read(line[0], &qp_info, sizeof qp_info) == sizeof qp_info);
	advance(&a, IBV_QPS_RTS, qp_info.number);
	struct work work = work_of(&a, &a, IBV_WR_RDMA_WRITE, SMALL, 1);
	work.wr.wr.rdma.remote_addr = qp_info.address;
	work.wr.wr.rdma.rkey = qp_info.key;
	for (int round = 0; round < (variant & WARM ? WARMING_ROUNDS : 1); round++)
		perform(&a, work);
	work.wr.opcode = variant & OPCODE;
	if (work.wr.opcode == IBV_WR_SEND)
		post(&a, work);
	kill(victim, SIGKILL);
	waitpid(victim, NULL, 0);
	if (work.wr.opcode != IBV_WR_SEND)
		post(&a, work);
	say_completions(&a, 1);
	say_state(&a);
}

static const char only_flushes[] = "Soft-RoCE only flushes where the specification has a local protection error.";
static const char one_status[] = "Soft-RoCE gives LOC_QP_OP_ERR for the length and protection errors of a receive.";
static const char checks_early[] = "Soft-RoCE refuses to post it; in the specification the responder refuses it.";
static const char posts_anything[] = "Soft-RoCE posts an opcode that the type of queue pair does not have.";

const struct conformance_case error_cases[] = {
	{ "remote.write.key", fail_remotely, WRITE | KEY, NULL },
	{ "remote.write.range", fail_remotely, WRITE | RANGE, NULL },
	{ "remote.write.range-of-large", fail_remotely, WRITE | RANGE | LARGE, NULL },
	{ "remote.write.right", fail_remotely, WRITE | RIGHT, NULL },
	{ "remote.write.domain", fail_remotely, WRITE | DOMAIN, NULL },
	{ "remote.write.deregistered", fail_remotely, WRITE | DEREGISTERED, NULL },
	{ "remote.write.qp-right", fail_remotely, WRITE | QP_RIGHT, NULL },
	{ "remote.read.key", fail_remotely, READ | KEY, NULL },
	{ "remote.read.range", fail_remotely, READ | RANGE | LARGE, NULL },
	{ "remote.read.right", fail_remotely, READ | RIGHT, NULL },
	{ "remote.read.domain", fail_remotely, READ | DOMAIN, NULL },
	{ "remote.read.qp-right", fail_remotely, READ | QP_RIGHT, NULL },
	{ "remote.atomic.key", fail_remotely, ADD | KEY, NULL },
	{ "remote.atomic.range", fail_remotely, ADD | RANGE, NULL },
	{ "remote.atomic.right", fail_remotely, ADD | RIGHT, NULL },
	{ "remote.atomic.qp-right", fail_remotely, ADD | QP_RIGHT, NULL },
	{ "remote.atomic.misaligned", fail_remotely, ADD | MISALIGNED, checks_early },
	{ "remote.access-event", fail_remotely, WRITE | KEY | EVENT, "Soft-RoCE raises no event at the responder." },
	{ "remote.request-event", fail_remotely, ADD | MISALIGNED | EVENT, checks_early },
	{ "remote.in-order", fail_in_order, false, NULL },
	{ "remote.behind-a-read", fail_behind_read, 0, NULL },
	{ "warm.write.range", fail_remotely, WARM | WRITE | RANGE, NULL },
	{ "warm.write.right", fail_remotely, WARM | WRITE | RIGHT, NULL },
	{ "warm.write.deregistered", fail_remotely, WARM | WRITE | DEREGISTERED, NULL },
	{ "warm.write.qp-right", fail_remotely, WARM | WRITE | QP_RIGHT, NULL },
	{ "warm.write.peer-in-error", fail_remotely, WARM | WRITE | IN_ERROR, NULL },
	{ "warm.write.peer-reset", fail_remotely, WARM | WRITE | RESET, NULL },
	{ "warm.write.peer-destroyed", fail_remotely, WARM | WRITE | DESTROYED | LARGE, NULL },
	{ "warm.write.peer-killed", kill_peer, WARM | WRITE, NULL },
	{ "warm.write.local-key", fail_locally, WARM | WRITE | KEY, only_flushes },
	{ "warm.read.range", fail_remotely, WARM | READ | RANGE, NULL },
	{ "warm.read.right", fail_remotely, WARM | READ | RIGHT, NULL },
	{ "warm.read.deregistered", fail_remotely, WARM | READ | DEREGISTERED | LARGE, NULL },
	{ "warm.read.peer-in-error", fail_remotely, WARM | READ | IN_ERROR, NULL },
	{ "warm.read.local-right", fail_locally, WARM | READ | RIGHT, NULL },
	{ "local.send.key", fail_locally, SEND | KEY, only_flushes },
	{ "local.send.range", fail_locally, SEND | RANGE, only_flushes },
	{ "local.send.domain", fail_locally, SEND | DOMAIN, only_flushes },
	{ "local.write.key", fail_locally, WRITE | KEY | LARGE, only_flushes },
	{ "local.read.key", fail_locally, READ | KEY, NULL },
	{ "local.read.right", fail_locally, READ | RIGHT, NULL },
	{ "local.atomic.right", fail_locally, ADD | RIGHT, NULL },
	{ "local.in-order", fail_in_order, true, only_flushes },
	{ "receive.too-small", fail_receive, TOO_SMALL, one_status },
	{ "receive.too-small-for-large", fail_receive, TOO_SMALL | LARGE, one_status },
	{ "receive.key", fail_receive, KEY, one_status },
	{ "receive.range", fail_receive, RANGE, one_status },
	{ "receive.right", fail_receive, RIGHT, one_status },
	{ "receive.domain", fail_receive, DOMAIN, one_status },
	{ "rnr.finite.send", run_out_of_rnr_retries, SEND, NULL },
	{ "rnr.finite.write-immediate", run_out_of_rnr_retries, IBV_WR_RDMA_WRITE_WITH_IMM, NULL },
	{ "rnr.endless.send", wait_for_receive, SEND, NULL },
	{ "rnr.endless.large", wait_for_receive, SEND | LARGE, NULL },
	{ "rnr.endless.write-immediate", wait_for_receive, IBV_WR_RDMA_WRITE_WITH_IMM, NULL },
	{ "rnr.endless.peer-destroyed", lose_peer_while_waiting, 0, NULL },
	{ "rnr.endless.peer-killed", kill_peer, SEND, NULL },
	{ "peer.in-error", fail_remotely, SEND | IN_ERROR, NULL },
	{ "peer.reset", fail_remotely, READ | RESET, NULL },
	{ "peer.destroyed", fail_remotely, WRITE | DESTROYED | LARGE, NULL },
	{ "peer.killed", kill_peer, READ, NULL },
	{ "peer.expects-another-psn", start_with_wrong_psn, 0, NULL },
	{ "uc.no-receive", drop_unreliably, SEND, NULL },
	{ "uc.wrong-key", drop_unreliably, WRITE, NULL },
	{ "uc.receive-too-small", fail_receive, UC | TOO_SMALL, one_status },
	{ "uc.has-no-read", use_foreign_opcode, IBV_QPT_UC, posts_anything },
	{ "ud.has-no-write", use_foreign_opcode, IBV_QPT_UD, posts_anything },
	{ 0 },
};
