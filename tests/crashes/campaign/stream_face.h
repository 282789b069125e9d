/* The operations on a byte stream, which several campaigns share. */
#pragma once

#include "crashes/campaign/face.h"

/* The RDMA_IOMAPSIZE of each new rsocket, or 0 to leave it alone. */
extern int stream_mapping_slots;

/* Returns the face for rsockets or for plain sockets, as SHUNT_TEST_PATH says. */
struct face stream_face(void);
/* After a call on role->fd has set errno: whether to make it again. Waits for `events` first if need be. */
bool goes_on(const struct role *role, short events);
