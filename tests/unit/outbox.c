/* The RDMA outbox's accounting, with no device: room is never offered over bytes that a device may still read. */
#include "paths/rdma/rc_link.h"

#include <stdlib.h>

#include "unit.h"

enum { OUTBOX = 4096, STEPS = 200000, IN_FLIGHT_MAX = 8 };

struct request {
	uint64_t id;
	size_t at, size;
};

static void room_never_overlaps_what_is_in_flight(void **state)
{
	(void)state;
	static struct rc_link rc;
	struct ibv_mr region = { 0 };
	struct request flying[IN_FLIGHT_MAX];
	struct rc_sender *sender = &rc.sender;
	unsigned seed = 1, oldest = 0, next = 0;
	rc.outbox_region = &region;
	sender->outbox_size = OUTBOX;
	for (int step = 0; step < STEPS; step++) {
		if (next - oldest == IN_FLIGHT_MAX || (next != oldest && rand_r(&seed) % 2)) {
			rc_take_send_completion(&rc, flying[oldest++ % IN_FLIGHT_MAX].id);
			continue;
		}
		/* Half of the requests use none of the outbox, as a put or a probe does. */
		size_t size = rand_r(&seed) % 2 ? 1 + (size_t)rand_r(&seed) % (OUTBOX / 2) : 0, at = 0;
		if (size > 0 && rc_outbox_room(&rc, size) == 0) {
			assert_true(next != oldest);
			continue;
		}
		sender->filled += size;
		if (size > 0)
			at = rc_outbox_take(&rc, size).addr;
		assert_true(at + size <= OUTBOX && sender->filled - sender->freed <= OUTBOX);
		for (unsigned i = oldest; i != next && size > 0; i++) {
			const struct request *other = &flying[i % IN_FLIGHT_MAX];
			assert_true(at + size <= other->at || other->at + other->size <= at);
		}
		flying[next++ % IN_FLIGHT_MAX] =
			(struct request){ ++sender->requests << 32 | (uint32_t)sender->posted, at, size };
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(room_never_overlaps_what_is_in_flight) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
