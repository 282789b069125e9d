/* Objects that are destroyed, or left waiting, while something still refers to them. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probes.h"

static struct ibv_mw *bind_new_window(void)
{
	struct ibv_mr *region = ibv_reg_mr(b.pd, b.bytes, SMALL, ALL_RIGHTS | IBV_ACCESS_MW_BIND);
	struct ibv_mw *window = ibv_alloc_mw(b.pd, IBV_MW_TYPE_1);
	struct ibv_mw_bind bind = { 2, IBV_SEND_SIGNALED, { region, (uintptr_t)b.bytes, SMALL, REMOTE_RIGHTS } };
	NEED(region && window && ibv_bind_mw(b.qp, window, &bind) == 0);
	return window;
}

/* The next region takes the window's place in the table of keys. */
static void use_key_of_freed_window(int variant)
{
	(void)variant;
	open_both((struct shape){ 0 });
	struct ibv_mw *window = bind_new_window();
	struct work work = work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 1);
	work.wr.wr.rdma.rkey = window->rkey;
	NEED(ibv_dealloc_mw(window) == 0 && ibv_reg_mr(b.pd, b.bytes, SMALL, ALL_RIGHTS));
	post(&a, work);
	say_completions(&a, 1);
}

/* The bind waits behind a send, and meanwhile another window gets its window's handle. */
static void free_window_under_bind(int variant)
{
	(void)variant;
	open_both((struct shape){ 0 });
	post(&b, work_of(&b, &a, IBV_WR_SEND, SMALL, 1));
	NEED(ibv_dealloc_mw(bind_new_window()) == 0 && ibv_alloc_mw(b.pd, IBV_MW_TYPE_1));
	receive(&a, SMALL, 3);
	say_completions(&b, 2);
}

static struct ibv_xrcd *open_xrc_domain(int file)
{
	return ibv_open_xrcd(b.context, &(struct ibv_xrcd_init_attr){ IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
	                                                              file, O_CREAT | O_EXCL });
}

/* File systems give a deleted file's inode to the next. */
static void open_domains_of_two_files(int variant)
{
	(void)variant;
	open_end(&b, (struct shape){ 0 });
	FILE *file = tmpfile();
	NEED(file && open_xrc_domain(fileno(file)) && fclose(file) == 0 && (file = tmpfile()));
	say_made("second", open_xrc_domain(fileno(file)));
	fclose(file);
}

static struct ibv_xrcd *xrcd;

static void open_xrc_receiver(void)
{
	open_end(&b, (struct shape){ 0 });
	NEED(xrcd = open_xrc_domain(-1));
	NEED(b.qp = ibv_create_qp_ex(b.context, &(struct ibv_qp_init_attr_ex){ .qp_type = IBV_QPT_XRC_RECV,
	                                                                       .comp_mask = IBV_QP_INIT_ATTR_XRCD,
	                                                                       .xrcd = xrcd }));
}

static void open_xrc_sender(void)
{
	open_end(&a, (struct shape){ .type = IBV_QPT_XRC_SEND, .gives_up = true });
	a.shape.type = IBV_QPT_RC; /* whose steps it takes */
}

static struct ibv_srq *new_xrc_queue(struct ibv_pd *domain, uint32_t *number)
{
	struct ibv_srq_init_attr_ex wanted = { .attr = { DEPTH, 1, 0 },
		                               .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
		                                            IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		                               .srq_type = IBV_SRQT_XRC,
		                               .pd = domain,
		                               .xrcd = xrcd,
		                               .cq = b.cq };
	struct ibv_srq *queue = ibv_create_srq_ex(b.context, &wanted);
	NEED(queue && ibv_get_srq_num(queue, number) == 0);
	return queue;
}

static struct work send_to_queue(uint32_t number)
{
	struct work work = work_of(&a, &a, IBV_WR_SEND, 0, 1);
	work.wr.qp_type.xrc.remote_srqn = number;
	return work;
}

/* The receiver waits on one queue for a receive, and then serves another. */
static void destroy_awaited_queue(int variant)
{
	(void)variant;
	uint32_t numbers[2];
	open_xrc_sender();
	open_xrc_receiver();
	struct ibv_srq *empty = new_xrc_queue(b.pd, &numbers[0]);
	b.srq = new_xrc_queue(b.pd, &numbers[1]);
	advance(&a, IBV_QPS_RTS, b.qp->qp_num);
	advance(&b, IBV_QPS_RTR, a.number);
	post(&a, send_to_queue(numbers[0]));
	say_completions(&a, 1);
	set_state(&a, IBV_QPS_RESET);
	advance(&a, IBV_QPS_RTS, b.qp->qp_num);
	receive(&b, SMALL, 2);
	perform(&a, send_to_queue(numbers[1]));
	b.srq = NULL;
	say_error("receive", try_receive(&b, NULL, 0, 3));
	NEED(ibv_destroy_srq(empty) == 0 && ibv_destroy_qp(b.qp) == 0);
}

/* A read through one queue is still being answered, since its sender has stopped, when a send names another. */
static void destroy_queue_that_owes(int variant)
{
	enum { LARGE = 32 << 20 };
	(void)variant;
	const bool is_sender = split();
	struct end *end = is_sender ? &a : &b;
	is_sender ? open_xrc_sender() : open_xrc_receiver();
	end->bytes = mmap(NULL, LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	NEED(end->mr = ibv_reg_mr(end->pd, end->bytes, LARGE, ALL_RIGHTS));
	if (is_sender) {
		struct work read = access_to(connect_to_other(&a), IBV_WR_RDMA_READ, LARGE);
		read.wr.qp_type.xrc.remote_srqn = exchange_qp_info(&a).number;
		struct work send = send_to_queue(exchange_qp_info(&a).number);
		perform(&a, send);
		send.wr.sg_list = send.list;
		read.wr.next = &send.wr;
		post(&a, read);
		raise(SIGSTOP);
		return;
	}
	struct ibv_qp told[2];
	struct ibv_pd *parent = ibv_alloc_parent_domain(b.context, &(struct ibv_parent_domain_init_attr){ .pd = b.pd });
	struct ibv_srq *first = new_xrc_queue(parent, &told[0].qp_num);
	b.srq = new_xrc_queue(b.pd, &told[1].qp_num);
	connect_to_other(&b);
	for (int i = 0; i < 2; i++) {
		receive(&b, SMALL, i);
		exchange_qp_info(&(struct end){ .qp = &told[i], .mr = b.mr });
	}
	for (int i = 0; i < 2; i++)
		NEED(await_completion(&b, &(struct ibv_wc){ 0 }, TIMEOUT_MS));
	NEED(ibv_destroy_srq(first) == 0 && ibv_dealloc_pd(parent) == 0);
	say_state(&b);
	NEED(waitpid(child, NULL, WUNTRACED) == child && kill(child, SIGCONT) == 0);
}

static void call(uint16_t port)
{
	static struct rdma_event_channel *channel;
	NEED(channel || (channel = rdma_create_event_channel()));
	NEED(rdma_create_id(channel, &client, NULL, RDMA_PS_TCP) == 0);
	resolve_address(client, port);
	resolve_route(client);
	NEED(rdma_connect(client, &(struct rdma_conn_param){ .qp_num = 1 }) == 0);
}

static void call_past_stopped_listener(int calls)
{
	const uint16_t port = htons(7001);
	if (split()) {
		listener = new_id(RDMA_PS_TCP);
		NEED(rdma_bind_addr(listener, address_with(port, false)) == 0 && rdma_listen(listener, 0) == 0);
		raise(SIGSTOP);
		return;
	}
	NEED(waitpid(child, NULL, WUNTRACED) == child);
	start_listener(RDMA_PS_TCP);
	for (int i = 0; i < calls; i++)
		call(port);
	call(rdma_get_src_port(listener));
	take_event(listener, RDMA_CM_EVENT_CONNECT_REQUEST, false);
	say("heard");
	kill(child, SIGCONT);
}

static void *acknowledge_late(void *queue)
{
	rest(QUIET_MS);
	ibv_ack_cq_events(queue, 1);
	return NULL;
}

static void destroy_before_acknowledgement(int variant)
{
	(void)variant;
	pthread_t thread;
	struct ibv_cq *queue;
	open_both((struct shape){ 0 });
	NEED(ibv_req_notify_cq(a.cq, 0) == 0);
	perform(&a, work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 1));
	NEED(ibv_get_cq_event(a.channel, &queue, &(void *){ NULL }) == 0);
	NEED(pthread_create(&thread, NULL, acknowledge_late, queue) == 0);
	close_end(&a);
}

static void probe_destroyed_peer(int variant)
{
	(void)variant;
	open_both((struct shape){ .gives_up = true });
	const struct work probe = work_of(&a, &b, IBV_WR_RDMA_WRITE, 0, 1);
	close_end(&b);
	post(&a, probe);
	say_completions(&a, 1);
}

/* As UCX does when it shuts down. The receiver does not poll, so its service thread takes the message. */
static void free_buffer_under_receive(int variant)
{
	(void)variant;
	const bool is_receiver = split();
	open_end(&a, (struct shape){ 0 });
	const struct qp_info qp_info = connect_to_other(&a);
	if (is_receiver) {
		receive(&a, SMALL, 1);
		NEED(mmap(a.bytes, MEMORY_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == a.bytes);
	}
	barrier();
	if (!is_receiver)
		perform(&a, access_to(qp_info, IBV_WR_SEND, SMALL));
	barrier();
	close_end(&a);
}

static char *handler_frame;

static void open_in_handler(int signal)
{
	(void)signal;
	handler_frame = __builtin_frame_address(0);
	close(open("/dev/null", O_RDONLY | O_CLOEXEC));
}

/* The first run lets the loader bind the calls, which takes stack of its own. */
static void measure_stack(int variant)
{
	enum { UNUSED = 0x5a, LITTLE = 2048 };
	(void)variant;
	static char stack[1 << 16];
	NEED(sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof stack }, NULL) == 0);
	NEED(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = open_in_handler, .sa_flags = SA_ONSTACK }, NULL) ==
	     0);
	for (int run = 0; run < 2; run++) {
		memset(stack, UNUSED, sizeof stack);
		raise(SIGUSR1);
	}
	char *lowest = stack;
	while (*lowest == UNUSED)
		lowest++;
	say_whether("little", handler_frame - lowest < LITTLE);
}

const struct conformance_case lifetime_probes[] = {
	{ "window.key-after-free", use_key_of_freed_window, 0, NULL },
	{ "window.freed-under-bind", free_window_under_bind, 0, NULL },
	{ "xrc.file", open_domains_of_two_files, 0, NULL },
	{ "xrc.waiting", destroy_awaited_queue, 0, NULL },
	{ "xrc.owing", destroy_queue_that_owes, 0, NULL },
	{ "stuck-lookups", call_past_stopped_listener, 100, NULL },
	{ "late-acknowledgement", destroy_before_acknowledgement, 0, NULL },
	{ "keepalive", probe_destroyed_peer, 0, NULL },
	{ "freed-receive", free_buffer_under_receive, 0, NULL },
	{ "stack", measure_stack, 0, NULL },
	{ 0 },
};
