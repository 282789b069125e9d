/* Apart from leases.c, since the library's own headers and the harness's use some of the same names. */
#include "in_place/slow_polls.h"

#include "core/endpoint/endpoint.h"

unsigned slow_polls_of(const shunt_endpoint *endpoint)
{
	return endpoint->poll_count;
}
