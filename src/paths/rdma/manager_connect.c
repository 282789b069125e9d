/* Starting a connect or an accept without blocking. Over iWARP, rdma_connect may wait for the port mapper (iwpmd), and
 * on Soft-iWARP for the whole TCP handshake. So there it runs on a thread of its own, which holds no lock. */
#include <stdlib.h>

#include "base/spin.h"
#include "paths/rdma/manager.h"

struct connect_call {
	struct manager_client *client;
	struct rdma_conn_param request;
	uint8_t private_data[PRIVATE_DATA_MAX];
	struct service_timer returned;
	int error;
	atomic_bool is_over; /* the thread's last access to the call, which also publishes `error` */
};

static void *run_call(void *argument)
{
	struct connect_call *call = argument;
	call->error = manager.connect(call->client->id, &call->request) == 0 ? 0 : library_error();
	service_timer_start(&call->returned, 0);
	call->is_over = true;
	return NULL;
}

int manager_end_call(struct manager_client *client)
{
	struct connect_call *call = client->call;
	for (unsigned round = 0; !call->is_over; round++)
		spin_back_off(round);
	int error = call->error;
	service_timer_stop(&call->returned);
	free(call);
	client->call = NULL;
	return error;
}

static void call_returned(struct service_timer *timer)
{
	struct manager_client *client = container_of(timer, struct connect_call, returned)->client;
	int error = manager_end_call(client);
	manager_check_soon(); /* the id could not leave a refused channel during the call */
	if (error) {
		client->is_pending = false;
		client->take(client, &(struct manager_event){ .type = RDMA_CM_EVENT_CONNECT_ERROR, .error = error });
	}
}

/* The caller is the service thread. So the new thread has all signals blocked, and credentials that suit the id's
 * channel. */
int manager_connect(struct manager_client *client, struct rdma_conn_param *request)
{
	if (!manager_is_iwarp(client->id))
		return manager.connect(client->id, request) == 0 ? 0 : library_error();
	struct connect_call *call = malloc(sizeof *call);
	if (!call)
		return -ENOMEM;
	*call = (struct connect_call){ .client = client, .request = *request, .returned.expired = call_returned };
	call->request.private_data = memcpy(call->private_data, request->private_data, request->private_data_len);
	pthread_t thread;
	if (pthread_create(&thread, NULL, run_call, call) != 0) {
		free(call);
		return -ENOMEM;
	}
	pthread_detach(thread);
	client->call = call;
	client->is_pending = true;
	return 0;
}

int manager_accept(struct manager_client *client, struct rdma_conn_param *reply)
{
	if (manager.accept(client->id, reply) != 0)
		return library_error();
	client->is_pending = manager_is_iwarp(client->id);
	return 0;
}
