/* Keeping the service thread in a process that gives up the right to make threads, as HAProxy does. process/api.h has
 * the call that begins this. */
#pragma once

#include <stdbool.h>

/* After the calling thread has set no_new_privs. */
void resident_note_no_new_privileges(void);
/* Whether a kept thread has no_new_privs already, and so need not be replaced when another thread sets it. */
bool resident_has_no_new_privileges(void);
/* Lets the thread end when it is next idle. */
void resident_dismiss(void);
