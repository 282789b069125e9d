/* The operations by which the crash campaign drives one interface; stream.c, cci.c and their neighbours each fill them
 * in. An end has one connection at a time. */
#pragma once

#include "crashes/campaign/plan.h"

#include <stdint.h>

enum { CONTACT_SIZE = 256 };

struct inventory {
	int sockets, memories, other_descriptors, shared_mappings, threads;
};

/* What an end knows of its round. The judge shares it, and it survives fork and exec. */
struct role {
	const struct part *part, *peers_part; /* set anew in each program image */
	const void *peers_contact;
	_Alignas(8) char contact[CONTACT_SIZE]; /* its address and keys, for the peer */
	int fd;
};

/* Failure is a negative errno. Once connected, calls wait for as long as the library makes them. */
struct face {
	const char *name;
	int quick_rounds, full_rounds;
	size_t message_max;
	enum disturbance last_disturbance;
	bool has_no_end;        /* nothing tells an end that its peer has disconnected */
	bool moves_when_busy;   /* so a short round may never reach the path */
	bool loses_nothing;     /* what a send accepted arrives as on TCP, whatever becomes of the sender */
	bool may_strand_a_file; /* in SHUNT_DIR, since its hellos can outlast the other end; see stranded.c */
	bool opens_device;      /* an RDMA device, although the path under test is not rdma */
	bool has_filter;        /* the ends run under seccomp, which the library tests in a child process */
	struct inventory keeps; /* for the life of a process */
	struct inventory keeps_for_peer;

	/* In the judge, before there are ends. May be NULL. */
	void (*prepare)(void);
	/* Opens the end, and fills in role->contact. */
	void (*open)(struct role *role, bool listens);
	/* Gives -EAGAIN if nobody has come in a short while. */
	int (*accept)(struct role *role);
	int (*connect)(struct role *role);
	/* In a successor: the child or new program image that carries on with the connection. */
	void (*inherit)(struct role *role);
	/* The count that was accepted, of what is left of the step. */
	long (*send)(struct role *role, const struct step *rest);
	/* A count, with *bytes valid until the next call, or 0 at a clean end. */
	long (*receive)(struct role *role, const struct step *rest, const void **bytes);
	/* Whether the connection is on the path under test, having received so much. */
	bool (*is_on_path)(struct role *role, size_t received);
	/* Ends the sending direction alone. False if it has not. May be NULL. */
	bool (*half_close)(struct role *role);
	/* Gives everything back, however far it had come. Fails if it reports that an accepted send has failed. */
	int (*close)(struct role *role);
};

enum { SHORT_WHILE_MS = 2 };

/* For main to return. */
int run_campaign(const struct face *face, int argc, char **argv);

/* The STREAM_MAX bytes from which an end sends. */
const uint8_t *stream_of(const struct part *part);
/* Whether the judge says that the peer has gone, for waits that the interface has no means to end. */
bool peer_has_left(void);
