/* Unix sockets at which two ends meet, named by a token: abstract ones, and files in SHUNT_DIR for ends in different
 * network namespaces. rendezvous.c and discovery.c use them. Failure is a negative errno. */
#pragma once

#include "setup/hello.h"

enum place { PLACE_ABSTRACT, PLACE_FOLDER };

/* Each returns a private descriptor that does not block. */
int place_listen(enum place place, const uint8_t token[HELLO_TOKEN], int backlog);
int place_connect(enum place place, const uint8_t token[HELLO_TOKEN]);

/* Removes a socket file, if SHUNT_DIR is set. */
int folder_remove(const uint8_t token[HELLO_TOKEN]);
/* Whether the folder can be searched, and has no file of this name. */
bool folder_lacks(const uint8_t token[HELLO_TOKEN]);
/* Returns 1 if the folder's permissions single out those who may write to it, 0 if everyone may, or an error if there
 * is no such folder. */
int folder_is_exclusive(void);
/* Now and then, removes the socket files that killed processes have left. */
void folder_sweep(void);
