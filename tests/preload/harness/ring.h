/* Steering and watching the preload from outside. */
#pragma once

/* Has this end return to TCP for now, by a call that changes nothing on TCP. */
void leave_ring(int fd);
/* The unread bytes in the kernel's queue, without any that only the ring holds. */
int bytes_in_kernel(int fd);
/* How often the calling thread has gone to sleep. */
long sleeps_of_this_thread(void);
