/* The Unix sockets over which a dialer hands its shared memory to a listener. Reaching one proves that the two share a
 * kernel. One is abstract; the other, for ends in different network namespaces, is a file in SHUNT_DIR. */
#pragma once

#include "paths/link.h"
#include "setup/hello.h"

struct rendezvous {
	int abstract_fd, file_fd; /* private descriptors, or -1 */
};
#define RENDEZVOUS_CLOSED ((struct rendezvous){ -1, -1 })

/* The listener's side: listens at the invitation's names. */
enum obstacle rendezvous_open(struct rendezvous *rendezvous, const struct invitation *invitation);
/* Returns the memfd that came with the secret, or a negative errno, and sets *unix_fd to the socket that it came by.
 * Both are private descriptors. It does not wait. */
int rendezvous_collect(struct rendezvous *rendezvous, const struct invitation *invitation, int *unix_fd);
void rendezvous_close(struct rendezvous *rendezvous, const struct invitation *invitation);

/* The dialer's side: connects to the listener. Returns a private descriptor, or a negative errno. */
int rendezvous_reach(const struct invitation *invitation);
/* Sends the secret and the memfd on that connection. */
int rendezvous_hand_over(int fd, const struct invitation *invitation, int memory_fd);

/* Removes the socket file from SHUNT_DIR. Both ends call this, so that the file goes even if one is killed. */
void rendezvous_remove_file(const struct invitation *invitation);
/* The process at the other end of a rendezvous socket, on either side. */
struct link_peer rendezvous_peer(int unix_fd);
