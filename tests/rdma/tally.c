/* Posting and polling are inline calls through the device's table, so it is the table that is changed. Every provider
 * fills it in by calling libibverbs, and finds this program's function of that name first. */
#include "tally.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <string.h>

struct tally tally;

static struct ibv_context_ops real;

static int post_send(struct ibv_qp *queue_pair, struct ibv_send_wr *first, struct ibv_send_wr **refused)
{
	for (const struct ibv_send_wr *request = first; request; request = request->next)
		tally.sends++;
	return real.post_send(queue_pair, first, refused);
}

static int post_recv(struct ibv_qp *queue_pair, struct ibv_recv_wr *first, struct ibv_recv_wr **refused)
{
	for (const struct ibv_recv_wr *request = first; request; request = request->next)
		tally.receives++;
	return real.post_recv(queue_pair, first, refused);
}

static int poll_cq(struct ibv_cq *queue, int room, struct ibv_wc *out)
{
	int count = real.poll_cq(queue, room, out);
	if (count > 0)
		tally.completions += count;
	return count;
}

/* Devices of another make than the first are left alone. */
#define WRAP(table, name)                                                                                              \
	if ((table)->name != (name) && (!real.name || real.name == (table)->name)) {                                   \
		real.name = (table)->name;                                                                             \
		(table)->name = name;                                                                                  \
	}

__attribute__((visibility("default"))) void verbs_set_ops(struct verbs_context *context, const void *operations);

void verbs_set_ops(struct verbs_context *context, const void *operations)
{
	__typeof__(verbs_set_ops) *original;
	void *found = dlsym(dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD), "verbs_set_ops");
	memcpy(&original, &found, sizeof found);
	original(context, operations);
	struct ibv_context_ops *table = &context->context.ops;
	WRAP(table, post_send)
	WRAP(table, post_recv)
	WRAP(table, poll_cq)
}
