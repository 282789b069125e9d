/* XRC: a receiving queue pair has no queues of its own. Each request names a shared receive queue, which supplies the
 * receive, the completion queue and the protection domain. All of them must be in one process. */
#include <stdlib.h>
#include <sys/stat.h>

#include "base/own_fd.h"
#include "core/adapter/queue_pair.h"

struct xrc_domain {
	struct ibv_xrcd public;
	struct list in_adapter;
	uint64_t identity[2]; /* its file's device and inode; domains that agree in these are one */
	int file;             /* kept open, so that no other file gets that inode; or -1 */
	unsigned users;
	/* A receiving queue pair is made with these, which nothing uses. */
	struct ibv_pd *own_domain;
	struct ibv_cq *own_queue;
};

static struct xrc_domain *xrc_domain_of(struct ibv_xrcd *public)
{
	return container_of(public, struct xrc_domain, public);
}

static bool are_one(const struct xrc_domain *a, const struct xrc_domain *b)
{
	return memcmp(a->identity, b->identity, sizeof a->identity) == 0;
}

static void xrc_domain_free(struct xrc_domain *domain)
{
	if (domain->own_queue)
		shunt_adapter_destroy_cq(domain->own_queue);
	if (domain->own_domain)
		shunt_adapter_destroy_domain(domain->own_domain);
	own_fd_close(&domain->file);
	free(domain);
}

static int add_domain(struct xrc_domain *domain, int flags)
{
	bool exists = false;
	list_for_each(node, &adapter.xrc_domains)
		exists |= are_one(domain, container_of(node, struct xrc_domain, in_adapter));
	if (exists ? flags & O_EXCL : !(flags & O_CREAT))
		return exists ? -EINVAL
		              : misuse(-EAGAIN,
		                       "this process has no XRC domain for that file, and cannot share another's");
	list_append(&adapter.xrc_domains, &domain->in_adapter);
	return 0;
}

int shunt_adapter_open_xrcd(struct ibv_context *context, int file, int flags, struct ibv_xrcd **out)
{
	struct stat status = { 0 };
	int error = file == -1 ? 0 : sys(SYS_fstat, file, &status);
	struct xrc_domain *domain = error ? NULL : calloc(1, sizeof *domain);
	if (!domain)
		return error ? error : -ENOMEM;
	domain->public.context = context;
	domain->identity[0] = status.st_dev;
	domain->identity[1] = file == -1 ? (uintptr_t)domain : status.st_ino;
	domain->file = file == -1 ? -1 : own_fd_private(sys(SYS_fcntl, file, F_DUPFD_CLOEXEC, 0));
	if ((file == -1 || (error = domain->file) >= 0) &&
	    (error = shunt_adapter_create_domain(context, &domain->own_domain)) == 0 &&
	    (error = shunt_adapter_create_cq(context, 1, NULL, NULL, 0, &domain->own_queue)) == 0 &&
	    (error = adapter_enter_unbiased(context)) == 0) {
		error = add_domain(domain, file == -1 ? O_CREAT : flags);
		adapter_leave();
	}
	if (error)
		xrc_domain_free(domain);
	else
		*out = &domain->public;
	return error;
}

int shunt_adapter_close_xrcd(struct ibv_xrcd *public)
{
	struct xrc_domain *domain = xrc_domain_of(public);
	int error = adapter_enter_unbiased(public->context);
	if (error)
		return error;
	const bool is_used = domain->users > 0 || domain_of(domain->own_domain)->users > 0;
	if (!is_used)
		list_remove(&domain->in_adapter);
	adapter_leave();
	if (is_used)
		return misuse(-EBUSY,
		              "an XRC domain cannot be closed while a queue pair or shared receive queue uses it");
	xrc_domain_free(domain);
	return 0;
}

/* Numbers are given out in rotation, as those of queue pairs are. */
static uint32_t free_number(void)
{
	static uint32_t latest;
	for (uint32_t tries = 0; tries < QP_INDEXES; tries++) {
		const uint32_t number = adapter.slot << QP_INDEX_BITS | (1 + latest++ % (QP_INDEXES - 1));
		bool is_taken = false;
		list_for_each(node, &adapter.xrc_queues)
			is_taken |= container_of(node, struct shared_queue, in_xrc_queues)->number == number;
		if (!is_taken)
			return number;
	}
	return 0;
}

int shunt_adapter_create_xrc_srq(struct ibv_xrcd *xrcd, struct ibv_pd *domain, struct ibv_cq *queue,
                                 struct ibv_srq_init_attr *wanted, struct ibv_srq **out)
{
	if (xrcd->context != domain->context || queue->context != domain->context)
		return misuse(-EINVAL, "a shared receive queue needs all of its parts from one context");
	int error = adapter_start();
	if (error || (error = shunt_adapter_create_srq(domain, wanted, out)) != 0)
		return error;
	struct shared_queue *shared = shared_queue_of(*out);
	adapter_enter_unbiased(NULL);
	if ((shared->number = free_number()) != 0) {
		shared->xrcd = xrc_domain_of(xrcd);
		shared->xrcd->users++;
		shared->completions = queue;
		completion_queue_of(queue)->users++;
		list_append(&adapter.xrc_queues, &shared->in_xrc_queues);
	}
	adapter_leave();
	if (shared->number)
		return 0;
	shunt_adapter_destroy_srq(*out);
	return misuse(-ENOMEM, "a process can have %d shared receive queues for XRC at most", QP_INDEXES - 1);
}

int shunt_adapter_srq_number(struct ibv_srq *queue, uint32_t *out)
{
	*out = shared_queue_of(queue)->number;
	return *out ? 0 : misuse(-EOPNOTSUPP, "only a shared receive queue for XRC has a number");
}

int shunt_adapter_create_xrc_receiver(struct ibv_xrcd *xrcd, void *owner, struct ibv_qp **out)
{
	struct xrc_domain *domain = xrc_domain_of(xrcd);
	struct ibv_qp_init_attr wanted = { .qp_context = owner,
		                           .send_cq = domain->own_queue,
		                           .recv_cq = domain->own_queue,
		                           .cap.max_recv_sge = ADAPTER_SGE_MAX,
		                           .qp_type = IBV_QPT_XRC_RECV };
	return queue_pair_create(domain->own_domain, &wanted, 0, domain, out);
}

bool xrc_select_queue(struct queue_pair *pair, uint32_t number)
{
	list_for_each(node, &adapter.xrc_queues) {
		struct shared_queue *shared = container_of(node, struct shared_queue, in_xrc_queues);
		if (shared->number == number && are_one(shared->xrcd, pair->xrcd)) {
			responder_use_queue(pair, shared);
			return true;
		}
	}
	return false;
}

static bool owes_response_in(const struct responder *responder, const struct ibv_pd *domain)
{
	for (uint32_t at = responder->responses_done; at != responder->responses_added; at++)
		if (responder->responses[at % ADAPTER_READS_MAX].domain == domain)
			return true;
	return false;
}

/* Once the queue has gone, the program may free its protection domain. */
static void leave_queue(struct queue_pair *pair, const void *argument)
{
	const struct shared_queue *shared = argument;
	if (pair->xrcd && ((pair->shared == shared && pair->responder.first.type) ||
	                   owes_response_in(&pair->responder, shared->public.pd)))
		queue_pair_fail(pair);
	if (pair->shared == shared)
		responder_use_queue(pair, NULL);
}

void xrc_remove_queue(struct shared_queue *shared)
{
	queue_pairs_visit(leave_queue, shared);
	list_remove(&shared->in_xrc_queues);
	shared->xrcd->users--;
	completion_queue_of(shared->completions)->users--;
}
