/* What shunt0 promises beyond a real device, and its faults on demand. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "probes.h"

enum { PAIRS = 1000, ROUNDS = 100, SIZE = 64 * 1024, ANOTHER_USER = 65533 };

/* Resident pages, and those that are mapped but may not have been touched yet. */
static void measure(long kib[2])
{
	char text[256];
	FILE *status = fopen("/proc/self/status", "re");
	NEED(status);
	while (fgets(text, sizeof text, status))
		if (strncmp(text, "VmRSS:", 6) == 0 || strncmp(text, "VmData:", 7) == 0)
			kib[text[2] == 'D'] = strtol(strchr(text, ':') + 1, NULL, 10);
	fclose(status);
}

/* Each has carried a message both ways, and has the queues that perftest asks for. */
static void idle_pairs(int variant)
{
	(void)variant;
	long before[2] = { 0 }, after[2] = { 0 };
	bool is_child = split();
	open_end(&a, (struct shape){ 0 });
	measure(before);
	for (int i = 0; i < PAIRS; i++) {
		struct ibv_qp_init_attr wanted = wanted_by(&a);
		wanted.cap = (struct ibv_qp_cap){ 128, 512, 1, 1, 0 };
		NEED(a.qp = ibv_create_qp(a.pd, &wanted));
		connect_to_other(&a);
		receive(&a, SMALL, 0);
		barrier();
		perform(&a, work_of(&a, &a, IBV_WR_SEND, 0, 1));
		NEED(await_completion(&a, &(struct ibv_wc){ 0 }, TIMEOUT_MS));
	}
	measure(after);
	if (!is_child)
		say("resident=%ld mapped=%ld", (after[0] - before[0]) * 1024 / PAIRS,
		    (after[1] - before[1]) * 1024 / PAIRS);
	barrier();
}

static void refuse_copies(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	};
	NEED(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	NEED(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
	             &(struct sock_fprog){ COUNT_OF(steps), steps }) == 0);
}

static void write_and_read_back(struct qp_info qp_info, int value)
{
	memset(a.bytes, value, SIZE);
	perform(&a, access_to(qp_info, IBV_WR_RDMA_WRITE, SIZE));
	memset(a.bytes, ~value, SIZE);
	perform(&a, access_to(qp_info, IBV_WR_RDMA_READ, SIZE));
	NEED(a.bytes[0] == value && memcmp(a.bytes, a.bytes + 1, SIZE - 1) == 0);
}

static void write_around(void (*interruption)(void))
{
	bool is_target = split();
	open_end(&a, (struct shape){ 0 });
	struct qp_info qp_info = connect_to_other(&a);
	if (is_target) {
		barrier();
		say("target-has=%d", a.bytes[SIZE - 1]);
		return;
	}
	for (int round = 1; round <= 2 * ROUNDS; round++) {
		write_and_read_back(qp_info, round);
		if (round == ROUNDS && interruption)
			interruption();
	}
	kill(child, SIGCONT);
	barrier();
}

static void stop_target(void)
{
	NEED(kill(child, SIGSTOP) == 0 && waitpid(child, NULL, WUNTRACED) == child);
}

static void target_is_stopped(int variant)
{
	(void)variant;
	write_around(stop_target);
}

static void copies_are_refused(int variant)
{
	(void)variant;
	refuse_copies();
	write_around(NULL);
}

static void copies_come_to_be_refused(int variant)
{
	(void)variant;
	write_around(refuse_copies);
}

static void be_another_user(void)
{
	NEED(setgid(ANOTHER_USER) == 0 && setuid(ANOTHER_USER) == 0);
	open_end(&a, (struct shape){ .gives_up = true });
	struct qp_info qp_info = exchange_qp_info(&a);
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND };
	for (size_t i = 0; i < COUNT_OF(opcodes); i++) {
		advance(&a, IBV_QPS_RTS, qp_info.number);
		post(&a, access_to(qp_info, opcodes[i], SMALL));
		say_completions(&a, 1);
		set_state(&a, IBV_QPS_RESET);
	}
	say_whether("learnt-nothing", is_untouched(&a, 0, MEMORY_SIZE));
	barrier();
	qp_info = connect_to_other(&a);
	for (int round = 1; round <= ROUNDS; round++)
		write_and_read_back(qp_info, round);
	qp_info.address += MEMORY_SIZE;
	post(&a, access_to(qp_info, IBV_WR_RDMA_READ, 1));
	say_completions(&a, 1);
	barrier();
}

/* The other user knows the number, the sequence number, the address and the key. Later it is connected. */
static void another_user(int variant)
{
	(void)variant;
	if (split()) {
		be_another_user();
		return;
	}
	open_both((struct shape){ 0 });
	receive(&b, SMALL, 1);
	exchange_qp_info(&b);
	barrier();
	say_whether("unchanged", is_untouched(&b, 0, MEMORY_SIZE));
	say_strays(&b);
	say_state(&b);
	set_state(&b, IBV_QPS_RESET);
	connect_to_other(&b);
	barrier();
}

static int64_t now_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Prints the microseconds until each completion event. */
static void time_completions(int variant)
{
	(void)variant;
	struct ibv_cq *queue;
	void *owner;
	open_both((struct shape){ 0 });
	for (int id = 0; id < 8; id++) {
		int64_t start = now_us();
		ibv_req_notify_cq(a.cq, 0);
		post(&a, work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, id));
		NEED(is_readable(a.channel->fd, TIMEOUT_MS) && ibv_get_cq_event(a.channel, &queue, &owner) == 0);
		ibv_ack_cq_events(queue, 1);
		NEED(ibv_poll_cq(queue, 1, &(struct ibv_wc){ 0 }) == 1);
		say("%jd", (intmax_t)(now_us() - start));
	}
}

/* Says the length of each that arrives, which is its number. A reliable send behind them shows that all are in. */
static void send_datagrams(int variant)
{
	(void)variant;
	struct end from = { .name = "from" }, to = { .name = "to" };
	struct ibv_wc completion;
	open_both((struct shape){ .type = IBV_QPT_UD });
	open_end(&from, (struct shape){ 0 });
	open_end(&to, (struct shape){ 0 });
	advance(&from, IBV_QPS_RTS, to.number);
	advance(&to, IBV_QPS_RTS, from.number);
	receive(&b, SIZE, 0);
	for (uint32_t i = 0; i < ROUNDS; i++) {
		perform(&a, work_of(&a, &b, IBV_WR_SEND, i, 0));
		receive(&to, SMALL, 0);
		perform(&from, work_of(&from, &to, IBV_WR_SEND, 0, 0));
		if (ibv_poll_cq(b.cq, 1, &completion) == 1) {
			say("%u", completion.byte_len - GRH_SIZE);
			receive(&b, SIZE, 0);
		}
	}
}

static void write_until_broken(int variant)
{
	(void)variant;
	struct ibv_wc completion = { 0 };
	open_both((struct shape){ 0 });
	for (int id = 0; id < ROUNDS && completion.status == IBV_WC_SUCCESS; id++) {
		post(&a, work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, id));
		NEED(await_completion(&a, &completion, TIMEOUT_MS));
	}
	say_completion(&a, &completion);
	say_state(&a);
}

static void ask_for_what_is_lacking(int variant)
{
	(void)variant;
	enum { LACKING = IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_RAW_IP_CSUM | IBV_DEVICE_MANAGED_FLOW_STEERING };
	struct ibv_device_attr_ex device;
	open_both((struct shape){ 0 });
	NEED(ibv_query_device_ex(a.context, NULL, &device) == 0);
	say_whether("claimed", (device.orig_attr.device_cap_flags & LACKING) || device.raw_packet_caps ||
	                               device.max_dm_size || device.tm_caps.max_num_tags);
	struct ibv_qp_init_attr wanted = wanted_by(&a);
	wanted.qp_type = IBV_QPT_RAW_PACKET;
	say_made("raw-packet", ibv_create_qp(a.pd, &wanted));
	say_made("tag-matching",
	         ibv_create_srq_ex(a.context, &(struct ibv_srq_init_attr_ex){ .comp_mask = IBV_SRQ_INIT_ATTR_TYPE,
	                                                                      .srq_type = IBV_SRQT_TM }));
	say_made("shared-qp", ibv_open_qp(a.context, &(struct ibv_qp_open_attr){ 0 }));
	say_made("flow", ibv_create_flow(a.qp, &(struct ibv_flow_attr){ 0 }));
	say_made("device-memory", ibv_alloc_dm(a.context, &(struct ibv_alloc_dm_attr){ .length = SMALL }));
}

static void await_success(uint64_t id)
{
	struct ibv_wc completion;
	NEED(await_completion(&a, &completion, TIMEOUT_MS) && completion.status == IBV_WC_SUCCESS &&
	     completion.wr_id == id);
}

/* After many prompt answers the receiver holds its ack back for the next, and then stops instead, or is killed. */
static void end_ping_pong(int is_killed)
{
	enum { SENT = 1, RECEIVED };
	bool is_child = split();
	open_end(&a, (struct shape){ .signals_all = true });
	connect_to_other(&a);
	receive(&a, SMALL, RECEIVED);
	barrier();
	for (int round = 0; round <= ROUNDS; round++) {
		if (is_child) {
			await_success(RECEIVED);
			if (round == ROUNDS)
				break;
			receive(&a, SMALL, RECEIVED);
		}
		post(&a, work_of(&a, &a, IBV_WR_SEND, SMALL, SENT));
		await_success(SENT);
		if (!is_child && round < ROUNDS) {
			await_success(RECEIVED);
			receive(&a, SMALL, RECEIVED);
		}
	}
	if (is_child && is_killed)
		_exit(0);
	if (!is_killed)
		barrier();
	if (!is_child)
		say("acknowledged");
}

const struct conformance_case promise_probes[] = {
	{ "idle", idle_pairs, 0, NULL },
	{ "stopped", target_is_stopped, 0, NULL },
	{ "refused", copies_are_refused, 0, NULL },
	{ "refused-later", copies_come_to_be_refused, 0, NULL },
	{ "another-user", another_user, 0, NULL },
	{ "delay", time_completions, 0, NULL },
	{ "drop", send_datagrams, 0, NULL },
	{ "break", write_until_broken, 0, NULL },
	{ "lacking", ask_for_what_is_lacking, 0, NULL },
	{ "ping-pong-death", end_ping_pong, true, NULL },
	{ "ping-pong-silence", end_ping_pong, false, NULL },
	{ 0 },
};
