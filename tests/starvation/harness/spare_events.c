#include "starvation/harness/spare_events.h"

#include "core/endpoint/events.h"

size_t spare_event_size(void)
{
	return sizeof(struct event) + SMALL_EVENT;
}
