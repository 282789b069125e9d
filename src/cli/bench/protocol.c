#include "cli/bench/protocol.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { HELLO_WAIT_MS = 5000 };

/* Sends `message` and releases it. It may be NULL, if building it ran out of memory. */
static int send_json(struct control *control, enum frame_type type, json_t *message)
{
	char text[FRAME_PAYLOAD_MAX];
	size_t length = json_dumpb(message, text, sizeof text, JSON_COMPACT);
	json_decref(message);
	return length ? control_send(control, type, text, length) : fail("cannot encode a control message");
}

/* Parses a frame as json_unpack does, with JSON_STRICT. Returns the message, which owns the unpacked strings and
 * objects, or NULL. */
static json_t *unpack(const struct frame *frame, const char *format, ...)
{
	json_error_t error;
	va_list fields;
	va_start(fields, format);
	json_t *message = json_loadb(frame->payload, frame->length, JSON_REJECT_DUPLICATES, &error);
	bool valid = message && json_vunpack_ex(message, &error, JSON_STRICT, format, fields) == 0;
	va_end(fields);
	if (valid)
		return message;
	json_decref(message);
	problem_set("a control message is malformed: %s", error.text);
	return NULL;
}

static int read_cpu(json_int_t number, int lowest, int *cpu)
{
	if (number < lowest || number >= CPU_SETSIZE)
		return fail("a control message names an impossible CPU");
	*cpu = (int)number;
	return 0;
}

int protocol_send_hello(struct control *control, const struct hello *hello)
{
	return send_json(control, FRAME_HELLO,
	                 json_pack("{so ss si si}", "options", params_to_json(&hello->params), "host_id",
	                           hello->host_id, "client_cpu", hello->client_cpu, "server_cpu",
	                           hello->wanted_server_cpu));
}

int protocol_receive_hello(struct control *control, struct hello *hello)
{
	struct frame frame;
	if (control_expect(control, FRAME_HELLO, &frame, HELLO_WAIT_MS) < 0)
		return FAILED;
	json_t *options;
	const char *host_id;
	json_int_t client_cpu, server_cpu;
	json_t *message = unpack(&frame, "{so ss sI sI}", "options", &options, "host_id", &host_id, "client_cpu",
	                         &client_cpu, "server_cpu", &server_cpu);
	if (!message)
		return FAILED;
	snprintf(hello->host_id, sizeof hello->host_id, "%s", host_id);
	int status = params_from_json(options, &hello->params);
	json_decref(message);
	if (status < 0 || read_cpu(client_cpu, CPU_UNPINNED, &hello->client_cpu) < 0)
		return FAILED;
	return read_cpu(server_cpu, CPU_ANY, &hello->wanted_server_cpu);
}

int protocol_send_hello_reply(struct control *control, const struct placement *placement)
{
	return send_json(control, FRAME_HELLO_REPLY,
	                 json_pack("{si sb}", "server_cpu", placement->server_cpu, "same_host", placement->same_host));
}

int protocol_receive_hello_reply(struct control *control, struct placement *placement)
{
	struct frame frame;
	if (control_expect(control, FRAME_HELLO_REPLY, &frame, LOCK_WAIT_MS + HELLO_WAIT_MS) < 0)
		return FAILED;
	json_int_t cpu;
	int same_host;
	json_t *message = unpack(&frame, "{sI sb}", "server_cpu", &cpu, "same_host", &same_host);
	if (!message)
		return FAILED;
	json_decref(message);
	placement->same_host = same_host;
	return read_cpu(cpu, CPU_UNPINNED, &placement->server_cpu);
}

int protocol_send_open(const struct trial *trial)
{
	return send_json(trial->benchmark->control, FRAME_OPEN,
	                 json_pack("{ss ss ss}", "test", trial->kind->name, "variant", trial->kind->variant,
	                           "transport", trial->transport->name));
}

int protocol_read_open(const struct frame *frame, struct trial *trial)
{
	const char *test, *variant, *transport;
	json_t *message = unpack(frame, "{ss ss ss}", "test", &test, "variant", &variant, "transport", &transport);
	if (!message)
		return FAILED;
	int status = 0;
	trial->kind = kind_find(test, variant);
	trial->transport = transport_find(transport);
	if (!trial->kind || !trial->transport || !(trial->kind->transports & transport_bit(trial->transport)))
		status = fail("shunt " SHUNT_VERSION " has no test '%s %s' on '%s'", variant, test, transport);
	else if (trial->benchmark->params->connections > 1 && !trial_has(trial, MULTIPLEXES))
		status = fail("the test '%s %s' takes no --connections but 1", variant, test);
	json_decref(message);
	return status;
}

/* Waits for OPENED or UNAVAILABLE. Skips SETUP frames that the other end sent before it learnt that this end had given
 * up. */
static int await_open_result(struct control *control)
{
	struct frame frame;
	while (!control->has_peer_open_result) {
		int status = control_receive(control, &frame, STALL_LIMIT_MS);
		if (status < 0)
			return status;
		if (frame.type != FRAME_SETUP && frame.type != FRAME_OPENED)
			return fail("a control message came out of turn");
	}
	return 0;
}

static int exchange_open_results(struct control *control, int own)
{
	const char *reason = own == 0 ? "" : problem_text();
	if (control_send(control, own == 0 ? FRAME_OPENED : FRAME_UNAVAILABLE, reason, strlen(reason)) < 0)
		return FAILED;
	int theirs = await_open_result(control);
	return theirs < 0 ? theirs : own;
}

int protocol_open_trial(struct trial *trial)
{
	trial->benchmark->control->has_peer_open_result = false;
	if (trial->benchmark->params->connections > 1)
		process_lift_descriptor_limit();
	int status = trial->kind->open(trial);
	if (status != FAILED)
		status = exchange_open_results(trial->benchmark->control, status);
	if (status < 0)
		trial->kind->close(trial);
	return status;
}

int protocol_send_run(struct control *control, const struct workload *workload)
{
	return send_json(control, FRAME_RUN,
	                 json_pack("{sI sI sI}", "size", (json_int_t)workload->size, "count",
	                           (json_int_t)workload->count, "iterations", (json_int_t)workload->iterations));
}

static bool within(json_int_t number, uint64_t min, uint64_t max)
{
	return number >= (json_int_t)min && number <= (json_int_t)max;
}

int protocol_read_run(const struct frame *frame, const struct trial *trial, struct workload *workload)
{
	json_int_t size, count, iterations;
	json_t *message = unpack(frame, "{sI sI sI}", "size", &size, "count", &count, "iterations", &iterations);
	if (!message)
		return FAILED;
	json_decref(message);
	uint64_t agreed_size = trial->benchmark->params->size;
	if (size < 0 || !kind_takes_size(trial->kind, (uint64_t)size) ||
	    !params_size_fits(trial->benchmark->params, (uint64_t)size) ||
	    (agreed_size != NO_SIZE && (uint64_t)size != agreed_size) ||
	    !within(count, 1, trial->kind->shape == BURSTS ? MESSAGE_COUNT_MAX : 1) ||
	    !within(iterations, 1, MESSAGE_COUNT_MAX))
		return fail("the client asks for a size or a count that is out of range");
	*workload =
		(struct workload){ .size = (size_t)size, .count = (uint64_t)count, .iterations = (uint64_t)iterations };
	return 0;
}

int protocol_send_ran(struct control *control, const struct tally *tally)
{
	return send_json(control, FRAME_RAN,
	                 json_pack("{sI sI sI sI}", "messages", (json_int_t)tally->messages, "bytes",
	                           (json_int_t)tally->bytes, "elapsed_ns", (json_int_t)tally->elapsed_ns, "cpu_ns",
	                           (json_int_t)tally->cpu_ns));
}

int protocol_receive_ran(struct control *control, struct tally *tally)
{
	struct frame frame;
	if (control_expect(control, FRAME_RAN, &frame, STALL_LIMIT_MS) < 0)
		return FAILED;
	json_int_t messages, bytes, elapsed_ns, cpu_ns;
	json_t *message = unpack(&frame, "{sI sI sI sI}", "messages", &messages, "bytes", &bytes, "elapsed_ns",
	                         &elapsed_ns, "cpu_ns", &cpu_ns);
	if (!message)
		return FAILED;
	json_decref(message);
	if (messages < 0 || bytes < 0 || elapsed_ns <= 0 || cpu_ns < 0)
		return fail("the server's counts are impossible");
	*tally = (struct tally){ .messages = (uint64_t)messages,
		                 .bytes = (uint64_t)bytes,
		                 .elapsed_ns = (uint64_t)elapsed_ns,
		                 .cpu_ns = (uint64_t)cpu_ns };
	return 0;
}
