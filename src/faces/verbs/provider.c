/* A call that is newer than shunt reaches libibverbs, which passes it to the provider's table of operations. The layout
 * of that table changes with each release, so the table is made by the libibverbs that is loaded. It starts with an
 * operation for every call, each of which fails with EOPNOTSUPP in that call's own convention. */
#include <dlfcn.h>
#include <stdatomic.h>

#include "faces/verbs/face.h"

/* Several times any release's struct verbs_context. */
enum { CONTEXT_ROOM = 4096 };

/* Private to rdma-core's providers, and unchanged since its version 18. */
typedef void *context_maker(struct ibv_device *device, int command_fd, size_t size, struct verbs_context *offset,
                            uint32_t driver);

/* The public context, which begins with its device, lies at the end of a struct that grows at its start. */
static struct verbs_ex_private *table_in(void **words)
{
	for (size_t i = 0; words && i < CONTEXT_ROOM / sizeof *words; i++)
		if (words[i] == shunt_adapter_device())
			return verbs_get_ctx((struct ibv_context *)&words[i])->priv;
	return NULL;
}

struct verbs_ex_private *refusing_provider(void)
{
	static void *_Atomic context; /* kept for good */
	const int saved = errno;
	void *library = context ? NULL : dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
	context_maker *make = library ? (context_maker *)dlsym(library, "_verbs_init_and_alloc_context") : NULL;
	if (make)
		context = make(shunt_adapter_device(), -1, CONTEXT_ROOM, NULL, 0);
	errno = saved;
	return table_in(context);
}
