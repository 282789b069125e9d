/* Callers that never finish setting up, by the thousand, ahead of a real one. */
#pragma once

#include <stdbool.h>

/* The hello on the wire. Every version begins with six bytes of magic, and then its number. */
enum service { SERVICE_STREAM = 1, SERVICE_ENDPOINT };
struct hello {
	char magic[6];
	unsigned char version[2], step, service, shm_obstacle, rdma_obstacle, terms[20];
	unsigned char unix_name[16], rest[80];
};

/* How far each gets before it falls silent. */
enum progress {
	SAYS_NOTHING,
	SAYS_HALF_A_HELLO,
	LEAVES_SHM_UNTRIED, /* for which the listener opens a Unix socket */
	MAKES_NO_REQUEST,   /* after a whole hello */
};

struct flood {
	enum progress progress;
	enum service service;
	int port;                   /* on FAR_HOST; or else */
	const char *unix_name;      /* an abstract one */
	void (*serve)(void);        /* as for start_neighbour */
	void (*call)(void);         /* a real client, which connects and is answered */
	int (*find_port)(void);     /* optional, for a port that the server chooses */
	bool has_ample_descriptors; /* the server; else it has the usual limit, which gives it the least room */
};

/* The flood is all in the kernel's queue when the real client comes, which is the worst case. */
void expect_served_behind(struct flood flood);
