/* Posting and polling are inline calls through the device's table of operations, so this file wraps entries of that
 * table. Every provider fills the table by calling libibverbs's verbs_set_ops, and finds this program's function of
 * that name first. */
#include "verb_counts.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <string.h>

struct verb_counts verb_counts;

enum { OPENINGS_MAX = 64 };

/* The provider's own functions for one opening of a device. */
static struct ibv_context_ops *real(const struct ibv_context *context)
{
	static struct {
		const struct ibv_context *context;
		struct ibv_context_ops functions;
	} openings[OPENINGS_MAX];
	int i = 0;
	while (i + 1 < OPENINGS_MAX && openings[i].context && openings[i].context != context)
		i++;
	openings[i].context = context;
	return &openings[i].functions;
}

static int post_send(struct ibv_qp *queue_pair, struct ibv_send_wr *first, struct ibv_send_wr **refused)
{
	for (const struct ibv_send_wr *request = first; request; request = request->next)
		verb_counts.sends++;
	return real(queue_pair->context)->post_send(queue_pair, first, refused);
}

static int post_recv(struct ibv_qp *queue_pair, struct ibv_recv_wr *first, struct ibv_recv_wr **refused)
{
	for (const struct ibv_recv_wr *request = first; request; request = request->next)
		verb_counts.receives++;
	return real(queue_pair->context)->post_recv(queue_pair, first, refused);
}

static int poll_cq(struct ibv_cq *queue, int room, struct ibv_wc *out)
{
	int count = real(queue->context)->poll_cq(queue, room, out);
	if (count > 0)
		verb_counts.completions += count;
	return count;
}

#define WRAP(context, name)                                                                                            \
	if ((context)->ops.name != (name)) {                                                                           \
		real(context)->name = (context)->ops.name;                                                             \
		(context)->ops.name = name;                                                                            \
	}

__attribute__((visibility("default"))) void verbs_set_ops(struct verbs_context *context, const void *operations);

void verbs_set_ops(struct verbs_context *context, const void *operations)
{
	__typeof__(verbs_set_ops) *original;
	void *found = dlsym(dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD), "verbs_set_ops");
	memcpy(&original, &found, sizeof found);
	original(context, operations);
	WRAP(&context->context, post_send)
	WRAP(&context->context, post_recv)
	WRAP(&context->context, poll_cq)
}
