/* Putting this process where a container or another user's program would be. None of it can be undone. */
#pragma once

#include <stdbool.h>

/* process_vm_readv and process_vm_writev give EPERM, in every thread and in later children. */
void refuse_cross_process_copies(void);
void skip_without_cross_process_copies(void);
/* Lets the parent's other children copy to and from this one, on a host that allows only ancestors to. */
void admit_siblings(void);
void skip_without_another_user(void);
/* For a child. */
void become_another_user(void);
/* As unshare, but unseen by the preload, as if the program had been started there. */
bool enter_namespaces(int flags);
/* A network with a loopback device alone, whose counters nothing else moves. Skips the case if there can be none.
 * Call it before the library has a thread. */
void enter_private_network(void);
