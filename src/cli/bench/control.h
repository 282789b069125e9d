/* The kernel TCP connection on which the two ends agree what to measure. It is silent while they measure.
 * A frame is "SHNB", the version in a byte, the type in a byte, a big-endian 16-bit length, and that many bytes.
 * protocol.h says what the frames hold, and in which order they come. */
#pragma once

#include "cli/bench/address.h"

enum { CONTROL_VERSION = 1, FRAME_PAYLOAD_MAX = 2048 };

enum frame_type {
	FRAME_FAILED, /* its number and its text stay the same in every version */
	FRAME_HELLO,
	FRAME_WELCOME,
	FRAME_OPEN,
	FRAME_SETUP,
	FRAME_OPENED,
	FRAME_UNAVAILABLE,
	FRAME_RUN,
	FRAME_RAN,
	FRAME_CLOSE,
	FRAME_GOODBYE,
	FRAME_VERSION,
};

struct frame {
	enum frame_type type;
	size_t length;
	char payload[FRAME_PAYLOAD_MAX + 1]; /* followed by a NUL */
};

struct control {
	int fd;
	bool is_client;
	bool peer_gave_verdict; /* on the test being opened */
	struct address local, remote;
};

/* Returns a listening descriptor, and where it listens. A NULL host means every local address. */
int control_listen(const char *host, uint16_t port, struct address *bound);
int control_accept(struct control *control, int listener);
/* `source` may be NULL. */
int control_connect(struct control *control, const char *host, uint16_t port, const char *source);
void control_close(struct control *control);

int control_send(struct control *control, enum frame_type type, const void *payload, size_t length);
/* A FAILED or UNAVAILABLE frame gives that code, with the other end's sentence as the problem. */
int control_receive(struct control *control, struct frame *frame, int timeout_ms);
int control_expect(struct control *control, enum frame_type type, struct frame *frame, int timeout_ms);

/* Tells the other end the problem, as far as it still listens. */
void control_send_problem(struct control *control);
/* A broken test connection is often only the symptom. If the other end has named a cause, makes that the problem. */
void control_adopt_problem(struct control *control);
