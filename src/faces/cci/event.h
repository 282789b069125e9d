/* A CCI event is built in the `scratch` field of the core's event, so that getting one allocates nothing. */
#pragma once

#include <cci.h>
#include <shunt.h>

#include "base/list.h"

struct event {
	union cci_event visible;
	struct endpoint *request_endpoint; /* the endpoint, for a request that has no answer yet; else NULL */
};

_Static_assert(sizeof(struct event) <= sizeof((struct shunt_event *)0)->scratch, "an event must fit in the core's");

static inline struct event *event_of(cci_event_t *visible)
{
	return container_of(visible, struct event, visible);
}

static inline struct shunt_event *core_event(cci_event_t *visible)
{
	return container_of(visible, struct shunt_event, scratch);
}
