/* Restricts this process as a container or another user's program would be. None of it can be undone. */
#pragma once

#include <stdbool.h>

/* Makes process_vm_readv and process_vm_writev fail with EPERM, in every thread and in later children. */
void refuse_cross_process_copies(void);
void skip_without_cross_process_copies(void);
/* Lets the parent's other children copy to and from this process, on a host where Yama allows only ancestors to. */
void allow_sibling_ptrace(void);
void skip_without_another_user(void);
/* Changes to an unprivileged uid and gid. Call it only in a child. */
void become_another_user(void);
/* As unshare, but unseen by the preload, as if the program had been started there. */
bool enter_namespaces(int flags);
/* Enters a new network namespace with only a loopback device, whose counters no other program changes. Skips the case
 * if that is not allowed. Call it before the library has started a thread. */
void enter_private_network(void);
