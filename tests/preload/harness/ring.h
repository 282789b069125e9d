/* Steering and watching the preload from outside. */
#pragma once

/* Has this end return to TCP for now, by a call that changes nothing on TCP. */
void leave_ring(int fd);
/* How often the calling thread has gone to sleep. */
long sleeps_of_this_thread(void);
