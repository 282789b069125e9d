/* Sends itself a message and says on which path. It is both C and C++, and takes all else that it needs from cci.h. */
#include <cci.h>
#include <cci/shunt.h>
#include <stdlib.h>

/* Some CCI programs use these names for variables. The library must not take them for libc's functions. */
BEGIN_C_DECLS
int send, recv, accept;
END_C_DECLS

/* Others copy a peer's handle into a global, which must therefore be writable. */
cci_rma_handle_t remote;

static void check(int status)
{
	if (status == CCI_SUCCESS)
		return;
	fprintf(stderr, "%s\n", cci_strerror(NULL, (enum cci_status)status));
	exit(EXIT_FAILURE);
}

static void handle(cci_event_t *event)
{
	if (event->type == CCI_EVENT_CONNECT_REQUEST) {
		check(cci_accept(event, &accept));
	} else if (event->type == CCI_EVENT_CONNECT) {
		check(event->connect.status);
		check(cci_send(event->connect.connection, "hello", 5, &send, 0));
	} else if (event->type == CCI_EVENT_RECV) {
		printf("%s over %s\n", (const char *)event->recv.ptr, cci_shunt_path(event->recv.connection));
		recv++;
	}
	check(cci_return_event(event));
}

int main(void)
{
	struct timeval timeout = { 60, 0 };
	cci_endpoint_t *endpoint;
	cci_event_t *event;
	cci_rma_handle_t *local;
	uint32_t capabilities;
	char *uri;
	check(cci_init(CCI_ABI_VERSION, 0, &capabilities));
	check(cci_create_endpoint(NULL, 0, &endpoint, NULL));
	check(cci_get_opt(endpoint, CCI_OPT_ENDPT_URI, &uri));
	check(cci_connect(endpoint, uri, NULL, 0, CCI_CONN_ATTR_RO, NULL, 0, &timeout));
	free(uri);
	check(cci_rma_register(endpoint, &capabilities, sizeof capabilities, CCI_FLAG_READ, &local));
	remote = *local;
	while (!recv)
		if (cci_get_event(endpoint, &event) == CCI_SUCCESS)
			handle(event);
	return cci_finalize();
}
