/* The Unix sockets over which a dialer hands its shared memory to a listener. Reaching one proves that the two share a
 * kernel. One is abstract; the other, for ends in different network namespaces, is a file in SHUNT_DIR. */
#pragma once

#include "paths/link.h"
#include "setup/hello.h"

struct rendezvous {
	int abstract_fd, file_fd; /* private descriptors, or -1 */
};
#define RENDEZVOUS_CLOSED ((struct rendezvous){ -1, -1 })

/* The listener's side. */
enum obstacle rendezvous_open(struct rendezvous *rendezvous, const struct invitation *invitation);
/* The memfd that came with the secret, or a negative errno, and the socket that it came by. Both are private
 * descriptors. It does not wait. */
int rendezvous_collect(struct rendezvous *rendezvous, const struct invitation *invitation, int *unix_fd);
void rendezvous_close(struct rendezvous *rendezvous, const struct invitation *invitation);

/* The dialer's side: a connected private descriptor, or a negative errno. */
int rendezvous_reach(const struct invitation *invitation);
int rendezvous_hand_over(int fd, const struct invitation *invitation, int memory_fd);

/* Both ends do this, so that the file goes even if one is killed. */
void rendezvous_remove_file(const struct invitation *invitation);
/* Who is at the other end of a socket from either side. */
struct link_peer rendezvous_peer(int unix_fd);
