/* The control protocol of `shunt bench`, and the quantities of its command line.
 *
 * An input is the bytes of a connection if it starts as a frame does. Else each line is a frame: its type as a letter
 * from '@', and then its payload. */
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/bench/clock.h"
#include "cli/bench/protocol.h"
#include "cli/problem.h"
#include "cli/quantity.h"
#include "fuzz/harness/target.h"

enum { FRAMES_MAX = 16, SENT_MAX = 32 * KIB, FRAME_HEADER = 8 };

static void open_pair(struct control ends[2])
{
	int fds[2];
	connect_unix_pair(fds);
	ends[0] = (struct control){ .fd = fds[0], .is_client = true };
	ends[1] = (struct control){ .fd = fds[1] };
}

static void close_pair(struct control ends[2])
{
	control_close(&ends[0]);
	control_close(&ends[1]);
}

static void check_quantity(const char *text)
{
	uint64_t value, again;
	quantity_parse(text, UNIT_NONE, &value);
	quantity_parse(text, UNIT_COUNT, &value);
	if (!quantity_parse(text, UNIT_BYTES, &value) || value > MESSAGE_SIZE_MAX)
		return;
	struct quantity_text shown = format_bytes(value);
	char *space = strchr(shown.text, ' ');
	memmove(space, space + 1, strlen(space));
	require(quantity_parse(shown.text, UNIT_BYTES, &again) && again == value);
}

static void send_input(struct input *input, struct control *control)
{
	if (input->left > 0 && input->at[0] == 'S') {
		require(send(control->fd, input->at, min_size(input->left, SENT_MAX), MSG_DONTWAIT) > 0);
		return;
	}
	for (int i = 0; i < FRAMES_MAX && input->left > 0; i++) {
		enum frame_type type = (enum frame_type)(take_byte(input) % 16);
		char *payload = take_line(input);
		check_quantity(payload);
		require(control_send(control, type, payload, min_size(strlen(payload), FRAME_PAYLOAD_MAX)) == 0);
		free(payload);
	}
}

/* What was accepted can be passed on, and arrives the same. */
static void check_hello(const struct hello *hello)
{
	struct control ends[2];
	struct hello again;
	require(hello->params.connections - 1 < CONNECTIONS_MAX && hello->params.repeats - 1 < REPEATS_MAX);
	require(hello->client_cpu >= CPU_UNPINNED && hello->client_cpu < CPU_SETSIZE);
	require(hello->wanted_server_cpu >= CPU_ANY && hello->wanted_server_cpu < CPU_SETSIZE);
	struct hello plain = *hello;
	make_printable(plain.host_id);
	open_pair(ends);
	require(protocol_send_hello(&ends[0], &plain) == 0 && protocol_receive_hello(&ends[1], &again) == 0);
	plain.params.given = UINT32_MAX;
	require(params_check_match(&plain.params, &again.params) == 0 && strcmp(plain.host_id, again.host_id) == 0);
	close_pair(ends);
}

static void serve(struct control *control)
{
	struct hello hello;
	struct frame frame;
	struct workload workload;
	const struct benchmark benchmark = { .control = control, .params = &hello.params };
	struct trial trial = { .benchmark = &benchmark };
	if (protocol_receive_hello(control, &hello) < 0)
		return;
	check_hello(&hello);
	while (control_expect(control, FRAME_OPEN, &frame, STALL_LIMIT_MS) == 0 &&
	       protocol_read_open(&frame, &trial) == 0) {
		require(trial.kind->transports & transport_bit(trial.transport));
		if (control_expect(control, FRAME_RUN, &frame, STALL_LIMIT_MS) < 0 ||
		    protocol_read_run(&frame, &trial, &workload) < 0)
			return;
		require(workload.size * hello.params.connections <= MESSAGE_SIZE_MAX && workload.count > 0 &&
		        workload.iterations > 0);
	}
}

static void consult(struct control *control)
{
	struct placement placement;
	struct tally tally;
	if (protocol_receive_hello_reply(control, &placement) < 0)
		return;
	require(placement.server_cpu >= CPU_UNPINNED && placement.server_cpu < CPU_SETSIZE);
	while (protocol_receive_ran(control, &tally) == 0)
		require(tally.elapsed_ns > 0 && (tally.messages | tally.bytes | tally.cpu_ns) <= INT64_MAX);
}

static void run(struct input *input)
{
	struct control ends[2];
	bool is_for_client = input->left > 0 && input->at[0] % 16 == FRAME_HELLO_REPLY;
	problem_clear();
	open_pair(ends);
	send_input(input, &ends[is_for_client]);
	shutdown(ends[is_for_client].fd, SHUT_WR);
	(is_for_client ? consult : serve)(&ends[!is_for_client]);
	require(*problem_text() && is_harmless_text(problem_text()) && !strchr(problem_text(), '\n'));
	close_pair(ends);
}

static void make_seeds(void)
{
	const struct hello hello = { .params = { .size = NO_SIZE, .repeats = 3, .connections = 2 }, .host_id = "host" };
	char wire[FRAME_HEADER + FRAME_PAYLOAD_MAX + 1] = "", *benchmark;
	struct control ends[2];
	open_pair(ends);
	require(protocol_send_hello(&ends[0], &hello) == 0);
	add_seed(wire, (size_t)recv(ends[1].fd, wire, sizeof wire - 1, 0));
	close_pair(ends);
	require(asprintf(&benchmark,
	                 "A%s\nC{\"test\":\"bandwidth\",\"variant\":\"stream\",\"transport\":\"shunt-shm\"}\n"
	                 "G{\"size\":64,\"count\":10,\"iterations\":1}\nFno path\n",
	                 wire + FRAME_HEADER) > 0);
	add_text_seed(benchmark);
	free(benchmark);
	add_text_seed("B{\"server_cpu\":1,\"same_host\":true}\nH{\"messages\":1,\"bytes\":64,\"elapsed_ns\":9,\"cpu_"
	              "ns\":0}\n");
	add_text_seed("@it failed\n@1.5MiB\n@64k\n@18446744073709551615\n");
}

const struct target target = { .make_seeds = make_seeds, .run = run, .short_runs = 5000 };
