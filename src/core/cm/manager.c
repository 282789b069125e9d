/* Starting the connection manager, and taking its locks. */
#include "core/cm/manager.h"

struct manager cm;

/* A forked child forgets the ids that it inherited without freeing them. Its copies of the sockets that hold ports are
 * closed elsewhere, with our other private descriptors. */
static void reset(void)
{
	cm.domain = NULL;
	cm.lookups = 0;
	memset(cm.kept_ports, 0, sizeof cm.kept_ports);
}

static int start(void)
{
	static struct fork_action on_fork = { .run = reset };
	struct ibv_context *context;
	struct ibv_pd *domain;
	int error = shunt_adapter_open(&context);
	if (error)
		return error;
	if ((error = shunt_adapter_create_domain(context, &domain)) != 0) {
		shunt_adapter_close(context);
		return error;
	}
	process_on_fork(&on_fork);
	adapter_enter_unbiased(NULL);
	adapter.objects[OBJECT_DOMAIN]--; /* the program cannot free this one */
	cm.domain = domain;
	list_init(&cm.ids);
	list_init(&cm.listeners);
	list_init(&cm.spare_channels);
	for (size_t i = 0; i < ID_BUCKETS; i++)
		list_init(&cm.buckets[i]);
	/* Start at a random number, so that a message for the previous process in this slot finds no id. */
	sys_random(&cm.latest_number, sizeof cm.latest_number);
	adapter_leave();
	return 0;
}

int manager_start(void)
{
	control_lock();
	int error = cm.domain ? 0 : start();
	control_unlock();
	return error;
}

int manager_enter(uint32_t epoch)
{
	if (epoch != process_epoch)
		return adapter_refuse_child();
	control_lock();
	int error = adapter_enter_unbiased(NULL);
	if (error)
		control_unlock();
	return error;
}

int manager_leave(int result)
{
	adapter_leave();
	control_unlock();
	return result;
}

int shunt_cm_device(struct ibv_context **out)
{
	int error = manager_start();
	if (!error)
		*out = cm.domain->context;
	return error;
}
