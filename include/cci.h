/* The Common Communication Interface, version 2, as shunt provides it. Link with `pkg-config cci`.
 *
 * Any thread may make any call. Calls return CCI_SUCCESS or another cci_status_t, which is positive. */
#ifndef CCI_H
#define CCI_H

#include <cci/public_config.h>

/* CCI programs rely on <cci.h> including all of these. */
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/time.h>
#include <sys/types.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CCI_ABI_VERSION 2
#define CCI_CONN_REQ_LEN 1024 /* bytes that go with a connection request */

typedef enum cci_status {
	CCI_SUCCESS = 0,
	CCI_ERROR = 1,
	CCI_ERR_DISCONNECTED = 2,
	CCI_ERR_RNR = 3, /* the peer had no room before the send time-out */
	CCI_ERR_DEVICE_DEAD = 4,
	CCI_ERR_RMA_HANDLE = 5, /* the remote handle, range or right is wrong */
	CCI_ERR_RMA_OP = 6,
	CCI_ERR_NOT_IMPLEMENTED = 7,
	CCI_ERR_NOT_FOUND = 8,
	CCI_EINVAL = EINVAL,
	CCI_ETIMEDOUT = ETIMEDOUT,
	CCI_ENOMEM = ENOMEM,
	CCI_ENODEV = ENODEV,
	CCI_ENETDOWN = ENETDOWN,
	CCI_EBUSY = EBUSY,
	CCI_ERANGE = ERANGE,
	CCI_EAGAIN = EAGAIN,
	CCI_ENOBUFS = ENOBUFS,
	CCI_EMSGSIZE = EMSGSIZE,
	CCI_ENOMSG = ENOMSG,
	CCI_EADDRNOTAVAIL = EADDRNOTAVAIL,
	CCI_ECONNREFUSED = ECONNREFUSED
} cci_status_t;

/* ---- The library and its devices ---- */

typedef const struct cci_device {
	const char *name;
	const char *transport;
	unsigned up;
	const char *info;
	const char *const *conf_argv; /* "key=value" for each line of its section, then NULL */
	uint32_t max_send_size;
	uint64_t rate; /* bit/s, or 0 if unknown */
	struct {
		uint32_t domain, bus, dev, func; /* all ones if unknown */
	} pci;
} cci_device_t;

/* Reads the file that CCI_CONFIG names. Calls are counted. `caps` must not be NULL, and is left alone. */
int cci_init(uint32_t abi_ver, uint32_t flags, uint32_t *caps);
/* The call that matches the first cci_init destroys every endpoint and device. */
int cci_finalize(void);
/* The library's own array, which begins with the default device and ends with NULL. */
int cci_get_devices(cci_device_t *const **devices);

/* ---- Endpoints ---- */

typedef enum cci_endpoint_flags { bogus_must_have_something_here } cci_endpoint_flags_t;

typedef const struct cci_endpoint {
	cci_device_t *device;
} cci_endpoint_t;

/* A descriptor that is readable whenever an event waits. Only select or poll it. */
typedef int cci_os_handle_t;

/* A NULL device is the default one. `fd` may be NULL. */
int cci_create_endpoint(cci_device_t *device, int flags, cci_endpoint_t **endpoint, cci_os_handle_t *fd);
/* `service` is a port or, on an sm device, "NUMBER/NUMBER". */
int cci_create_endpoint_at(cci_device_t *device, const char *service, int flags, cci_endpoint_t **endpoint,
                           cci_os_handle_t *fd);
/* Also frees the endpoint's connections, events, registrations and OS handle. */
int cci_destroy_endpoint(cci_endpoint_t *endpoint);
/* Does nothing: the handle is always armed. */
int cci_arm_os_handle(cci_endpoint_t *endpoint, int flags);
/* The name of the status's constant. `endpoint` may be NULL. */
const char *cci_strerror(cci_endpoint_t *endpoint, enum cci_status status);

/* ---- Connections ---- */

typedef enum cci_conn_attribute {
	CCI_CONN_ATTR_RO = 0, /* reliable and ordered */
	CCI_CONN_ATTR_RU = 1, /* reliable and unordered */
	CCI_CONN_ATTR_UU = 2, /* unreliable and unordered, with no RMA */
	CCI_CONN_ATTR_UU_MC_TX = 3,
	CCI_CONN_ATTR_UU_MC_RX = 4
} cci_conn_attribute_t;

typedef const struct cci_connection {
	uint32_t max_send_size;
	cci_endpoint_t *endpoint;
	cci_conn_attribute_t attribute;
	void *context;
} cci_connection_t;

union cci_event;
typedef const union cci_event cci_event_t;

/* Ends in a CONNECT event. A NULL time-out is none. Multicast gives CCI_ERR_NOT_IMPLEMENTED. */
int cci_connect(cci_endpoint_t *endpoint, const char *server_uri, const void *data_ptr, uint32_t data_len,
                cci_conn_attribute_t attribute, const void *context, int flags, const struct timeval *timeout);
/* Call one of these two on a request before returning its event. An accept ends in an ACCEPT event. */
int cci_accept(cci_event_t *conn_req, const void *context);
int cci_reject(cci_event_t *conn_req);
/* The peer gets no event, unless its keepalive is on. */
int cci_disconnect(cci_connection_t *connection);

/* ---- Events ---- */

typedef enum cci_event_type {
	CCI_EVENT_NONE = 0,
	CCI_EVENT_SEND = 1,
	CCI_EVENT_RECV = 2,
	CCI_EVENT_CONNECT = 3,
	CCI_EVENT_CONNECT_REQUEST = 4,
	CCI_EVENT_ACCEPT = 5,
	CCI_EVENT_KEEPALIVE_TIMEDOUT = 6,
	CCI_EVENT_ENDPOINT_DEVICE_FAILED = 7
} cci_event_type_t;

/* A send or an RMA has completed. */
typedef struct cci_event_send {
	cci_event_type_t type;
	cci_status_t status;
	cci_connection_t *connection;
	void *context;
} cci_event_send_t;

typedef struct cci_event_recv {
	cci_event_type_t type;
	uint32_t len;
	const void *ptr; /* 8-byte aligned, and followed by a zero byte */
	cci_connection_t *connection;
} cci_event_recv_t;

typedef struct cci_event_connect {
	cci_event_type_t type;
	cci_status_t status;
	void *context;
	cci_connection_t *connection; /* NULL on failure */
} cci_event_connect_t;

typedef struct cci_event_connect_request {
	cci_event_type_t type;
	uint32_t data_len;
	const void *data_ptr;
	cci_conn_attribute_t attribute;
} cci_event_connect_request_t;

typedef struct cci_event_accept {
	cci_event_type_t type;
	cci_status_t status;
	void *context;
	cci_connection_t *connection; /* NULL on failure */
} cci_event_accept_t;

/* The peer is silent or gone. The connection stays, with its keepalive off. */
typedef struct cci_event_keepalive_timedout {
	cci_event_type_t type;
	cci_connection_t *connection;
} cci_event_keepalive_timedout_t;

typedef struct cci_event_endpoint_device_failed {
	cci_event_type_t type;
	cci_endpoint_t *endpoint;
} cci_event_endpoint_device_failed_t;

union cci_event {
	cci_event_type_t type;
	cci_event_send_t send;
	cci_event_recv_t recv;
	cci_event_connect_t connect;
	cci_event_connect_request_t request;
	cci_event_accept_t accept;
	cci_event_keepalive_timedout_t keepalive;
	cci_event_endpoint_device_failed_t dev_failed;
};

/* Never blocks: CCI_EAGAIN if there is none, or CCI_ENOBUFS if you hold every receive buffer. Both store
 * NULL in *event. */
int cci_get_event(cci_endpoint_t *endpoint, cci_event_t **event);
/* Call it once for every event, in any order. Until then the event's data and its connection stay valid. */
int cci_return_event(cci_event_t *event);

static inline const char *cci_event_type_str(cci_event_type_t type)
{
	static const char *const names[] = {
		"CCI_EVENT_NONE",
		"CCI_EVENT_SEND",
		"CCI_EVENT_RECV",
		"CCI_EVENT_CONNECT",
		"CCI_EVENT_CONNECT_REQUEST",
		"CCI_EVENT_ACCEPT",
		"CCI_EVENT_KEEPALIVE_TIMEDOUT",
		"CCI_EVENT_ENDPOINT_DEVICE_FAILED",
	};
	return (size_t)type < sizeof names / sizeof *names ? names[type] : "Unknown event";
}

/* ---- Messages and RMA ---- */

#define CCI_FLAG_BLOCKING 1 /* waits, returns the completion's status and makes no event */
#define CCI_FLAG_NO_COPY 2  /* lends the buffer until the completion */
#define CCI_FLAG_SILENT 8   /* makes no event if it succeeds */
#define CCI_FLAG_READ 16
#define CCI_FLAG_WRITE 32
#define CCI_FLAG_FENCE 64 /* an RMA starts only when earlier ones have completed */

/* CCI_ENOBUFS means that too much is under way: take events and try again. */
int cci_send(cci_connection_t *connection, const void *msg_ptr, uint32_t msg_len, const void *context, int flags);
int cci_sendv(cci_connection_t *connection, const struct iovec *data, uint32_t iovcnt, const void *context, int flags);

/* Send it to a peer as it is. The local side of an RMA must be the pointer that cci_rma_register gave.
 * Not const, as it is in CCI's header: programs copy into variables of this type, which a compiler may then put in
 * read-only memory or leave unwritten. */
typedef struct cci_rma_handle {
	uint64_t stuff[4];
} cci_rma_handle_t;

/* CCI_FLAG_READ and CCI_FLAG_WRITE say what the endpoint's peers may do. */
int cci_rma_register(cci_endpoint_t *endpoint, void *start, uint64_t length, int flags, cci_rma_handle_t **rma_handle);
/* Once it succeeds, nothing touches the memory. After CCI_EBUSY, try again. */
int cci_rma_deregister(cci_endpoint_t *endpoint, const cci_rma_handle_t *rma_handle);
/* Takes either CCI_FLAG_READ or CCI_FLAG_WRITE. A message that is not NULL reaches the peer after the transfer. */
int cci_rma(cci_connection_t *connection, const void *msg_ptr, uint32_t msg_len, const cci_rma_handle_t *local_handle,
            uint64_t local_offset, const cci_rma_handle_t *remote_handle, uint64_t remote_offset, uint64_t data_len,
            const void *context, int flags);

/* ---- Options ---- */

/* A value is a uint32_t unless it says otherwise. Time-outs are in microseconds, and 0 is none. */
typedef enum cci_opt_name {
	CCI_OPT_ENDPT_SEND_TIMEOUT = 0, /* of later connections */
	CCI_OPT_ENDPT_RECV_BUF_COUNT = 1,
	CCI_OPT_ENDPT_SEND_BUF_COUNT = 2,
	CCI_OPT_ENDPT_KEEPALIVE_TIMEOUT = 3, /* of present and later reliable connections */
	CCI_OPT_ENDPT_URI = 4,               /* get only: a char *, which you free */
	CCI_OPT_ENDPT_RMA_ALIGN = 5,         /* get only: a cci_alignment_t */
	CCI_OPT_CONN_SEND_TIMEOUT = 6,
	CCI_OPT_CONN_KEEPALIVE_TIMEOUT = 7
} cci_opt_name_t;

/* 0 is no constraint. */
typedef struct cci_alignment {
	uint32_t rma_write_local_addr;
	uint32_t rma_write_remote_addr;
	uint32_t rma_write_length;
	uint32_t rma_read_local_addr;
	uint32_t rma_read_remote_addr;
	uint32_t rma_read_length;
} cci_alignment_t;

/* An endpoint or a connection, as the option's name says. */
typedef const void cci_opt_handle_t;

int cci_set_opt(cci_opt_handle_t *handle, cci_opt_name_t name, const void *val);
int cci_get_opt(cci_opt_handle_t *handle, cci_opt_name_t name, void *val);

#ifdef __cplusplus
}
#endif

#endif
