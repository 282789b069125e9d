/* Floods a listener with thousands of clients that never finish the handshake, ahead of one real client. */
#pragma once

#include <stdbool.h>

/* The hello on the wire. Every version begins with six bytes of magic, and then its number. */
enum service { SERVICE_STREAM = 1, SERVICE_ENDPOINT };
struct hello {
	char magic[6];
	unsigned char version[2], step, service, shm_obstacle, rdma_obstacle, terms[20];
	unsigned char unix_name[16], rest[80];
};

/* How far each client of the flood gets before it falls silent. */
enum progress {
	SAYS_NOTHING,
	SAYS_HALF_A_HELLO,
	LEAVES_SHM_UNTRIED, /* for which the listener opens a Unix socket */
	MAKES_NO_REQUEST,   /* after a whole hello */
};

struct flood {
	enum progress progress;
	enum service service;
	int port;               /* the server's port on FAR_HOST, unless unix_name is set */
	const char *unix_name;  /* the server's abstract Unix socket, or NULL */
	void (*serve)(void);    /* as for start_local_server */
	void (*call)(void);     /* a real client, which connects and is answered */
	int (*find_port)(void); /* optional, for a port that the server chooses */
	/* Raises the server's descriptor limit. The usual limit gives it the least room for pending handshakes. */
	bool has_ample_descriptors;
};

/* Checks that the real client is served promptly, and that the server's memory and descriptors stay bounded. The whole
 * flood is in the kernel's queue when the real client comes, which is the worst case. */
void expect_served_behind(struct flood flood);
