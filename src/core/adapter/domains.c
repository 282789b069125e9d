/* Protection domains. */
#include <stdlib.h>

#include "core/adapter/keys.h"

static int create(struct ibv_context *context, struct ibv_pd *base, struct ibv_pd **out)
{
	struct domain *domain = calloc(1, sizeof *domain);
	int error = domain ? adapter_enter_unbiased(context) : -ENOMEM;
	if (error) {
		free(domain);
		return error;
	}
	context_of(context)->domains++;
	adapter.objects[OBJECT_DOMAIN]++;
	domain->base = base ? domain_of(base)->base : domain;
	domain->base->users += base != NULL;
	adapter_leave();
	domain->public.context = context;
	*out = &domain->public;
	return 0;
}

int shunt_adapter_create_domain(struct ibv_context *context, struct ibv_pd **out)
{
	return create(context, NULL, out);
}

int shunt_adapter_create_parent_domain(struct ibv_pd *base, struct ibv_pd **out)
{
	return create(base->context, base, out);
}

int shunt_adapter_destroy_domain(struct ibv_pd *public)
{
	struct domain *domain = domain_of(public);
	int error = adapter_enter_unbiased(public->context);
	if (error)
		return error;
	const unsigned users = domain->users;
	if (users == 0) {
		context_of(public->context)->domains--;
		adapter.objects[OBJECT_DOMAIN]--;
		domain->base->users -= domain->base != domain;
	}
	adapter_leave();
	if (users > 0)
		return misuse(-EBUSY,
		              "a protection domain cannot be freed while %u regions, queues or address handles use it",
		              users);
	free(domain);
	return 0;
}
