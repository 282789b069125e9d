/* The grants that this end holds for its peer's regions, in a table by the index in each handle. */
#include "base/grow.h"
#include "core/endpoint/endpoint.h"

void remotes_free_retired(shunt_connection *connection)
{
	for (struct known_remote *known; (known = connection->retired); free(known)) {
		connection->retired = known->next_retired;
		connection->link->ops->detach(connection->link, &known->remote);
	}
}

static void forget(shunt_connection *connection, size_t index)
{
	struct known_remote *known = connection->remote_by_index[index];
	if (!known)
		return;
	connection->remote_by_index[index] = NULL;
	known->next_retired = connection->retired;
	connection->retired = known;
	if (connection->loans == 0)
		remotes_free_retired(connection);
}

bool remote_learn(shunt_connection *connection, const struct shunt_handle *handle, const struct grant *grant)
{
	uint32_t index = handle_index(handle);
	struct known_remote learnt = { .handle = *handle, .remote.grant = *grant }, *known = NULL;
	connection->link->ops->attach(connection->link, &learnt.remote);
	if (index >= REGIONS_MAX ||
	    !grow_to_hold(&connection->remote_by_index, &connection->remote_capacity, sizeof(void *), index) ||
	    !(known = malloc(sizeof *known))) {
		connection->link->ops->detach(connection->link, &learnt.remote);
		return false;
	}
	forget(connection, index);
	*known = learnt;
	connection->remote_by_index[index] = known;
	return true;
}

void remote_forget(shunt_connection *connection, const struct shunt_handle *handle)
{
	if (remote_find(connection, handle))
		forget(connection, handle_index(handle));
}

void remotes_forget_all(shunt_connection *connection)
{
	for (size_t index = 0; index < connection->remote_capacity; index++)
		forget(connection, index);
	free(connection->remote_by_index);
	connection->remote_by_index = NULL;
	connection->remote_capacity = 0;
}
