/* The kernel may take any part of a large write's leading frames, and later writes must go on from exactly there. */
#include "paths/tcp/lead.h"

#include "unit.h"

enum { SIZE = 100 };

static void a_cut_at_any_byte_is_accounted_for(void **state)
{
	(void)state;
	static struct tcp_outbox outbox;
	char bytes[LEAD_FRAMES + SIZE] = { 0 }, wire[sizeof(struct tcp_lead) + SIZE] = { 0 };
	struct iov_cursor from = iov_of_buffer(bytes, sizeof bytes);
	struct tcp_lead lead;
	tcp_lead_fill(&lead, &from, SIZE);
	assert_int_equal(from.left, SIZE);
	assert_int_equal((sizeof lead - LEAD_FRAMES) % CACHE_LINE, 0);
	memcpy(wire, &lead, sizeof lead);

	/* These follow the wire a byte at a time, as a receiver would. */
	size_t payload = 0, header_left = 0, owed = 0;
	for (size_t sent = 1; sent <= sizeof wire; sent++) {
		if (header_left == 0 && owed == 0) {
			header_left = FRAME_HEADER;
			owed = load_le32(wire + sent - 1) & FRAME_LENGTH_MAX;
		}
		payload += header_left == 0;
		*(header_left > 0 ? &header_left : &owed) -= 1;
		outbox.header_left = outbox.owed = 0;
		assert_int_equal(tcp_lead_count_sent(&lead, sent, &outbox), payload);
		assert_int_equal(outbox.header_left, header_left);
		assert_int_equal(outbox.owed, owed);
		assert_true(memcmp(outbox.header + FRAME_HEADER - header_left, wire + sent, header_left) == 0);
	}
	assert_int_equal(payload, sizeof bytes);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(a_cut_at_any_byte_is_accounted_for) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
