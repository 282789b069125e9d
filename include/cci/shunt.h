/* What shunt adds to <cci.h>. */
#ifndef CCI_SHUNT_H
#define CCI_SHUNT_H

#include <cci.h>

#ifdef __cplusplus
extern "C" {
#endif

/* "shm", "rdma" or "tcp". */
const char *cci_shunt_path(cci_connection_t *connection);
/* Why the connection took that path or, once it has failed, why it failed. */
const char *cci_shunt_reason(cci_connection_t *connection);
/* Like cci_shunt_reason, for the connection that an event is about, even if it failed to connect. The text is valid as
 * long as the event. */
const char *cci_shunt_event_reason(cci_event_t *event);

#ifdef __cplusplus
}
#endif

#endif
