#include "paths/rdma/library.h"

#include <dlfcn.h>
#include <string.h>

#include "base/log.h"

struct verbs_library verbs;
struct manager_library manager;

static int load_error;
static bool hides_pins;

static void find(void *library, const char *name, void *function_out)
{
	void *function = library ? dlsym(library, name) : NULL;
	if (!function && !load_error) {
		log_line(LOG_WARN, "no RDMA path: libibverbs and librdmacm (rdma-core 23 or later) do not supply %s",
		         name);
		load_error = -ELIBACC;
	}
	memcpy(function_out, &function, sizeof function);
}

/* Before Linux 5.12, copy-on-write after a fork moves the pages of a device's queues, unless libibverbs keeps those
 * pages out of the child. */
static void prepare_for_forks(void *library)
{
	enum ibv_fork_status (*status)(void);
	void *function = dlsym(library, "ibv_is_fork_initialized");
	memcpy(&status, &function, sizeof function);
	hides_pins = (!status || status() != IBV_FORK_UNNEEDED) && verbs.fork_init() == 0;
}

bool library_hides_pins_from_children(void)
{
	return hides_pins;
}

static void load(void)
{
	void *verbs_library = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_LOCAL);
	void *manager_library = dlopen("librdmacm.so.1", RTLD_LAZY | RTLD_LOCAL);
#define FIND_VERB(name) find(verbs_library, "ibv_" #name, &verbs.name);
#define FIND_MANAGER(name) find(manager_library, "rdma_" #name, &manager.name);
	VERBS_FUNCTIONS(FIND_VERB)
	MANAGER_FUNCTIONS(FIND_MANAGER)
	if (!load_error)
		prepare_for_forks(verbs_library);
}

int library_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, load);
	return load_error;
}
